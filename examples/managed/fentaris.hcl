# The first catalog of an empty database. After that it changes only by `fentaris apply`.

gateway {
  public_origin = "https://mcp.example"
  cloud_sandbox = true

  # The addresses that your ingress controller connects from. Without them, all callers share one sender's limits.
  trusted_proxies = ["10.244.0.0/16"]
}

# People paste https://mcp.example/mcp into their AI client, and sign in with their key. Any gateway takes the token.
oauth_server {}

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
