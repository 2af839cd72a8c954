mcp "files" {
  isolation = "shared"
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", "."]
  }
}

mcp "vault" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", "."]
  }
}

policy "everyone" {
  allow "files" {}
  deny "vault" {}
  limit "files" {
    calls = 10
    per   = "36500d"
  }
}

audit {
  retain           = "36500d"
  record_arguments = true
}
