# The first catalog of an empty database. After that it changes only by `fentaris apply`.

gateway {
  public_origin = "https://mcp.example"
}

mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.workspace]
  }
  setup {
    folder "workspace" { access = "read" }
  }
}

target "personal" { device = user_default_device() }

placement "files" { target = "personal" }

policy "everyone" {
  allow "files" { tools = ["list_files", "read_file"] }
}

test "people read their own files, and write none" {
  user = "alice"

  call "files__read_file" {
    expect = "allow"
    target = "personal"
  }
  call "files__write_file" { expect = "deny" }
}
