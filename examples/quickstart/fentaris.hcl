gateway {
  # A stdio server with no placement runs here, on the gateway. This confines each one, which takes Linux. On macOS and
  # Windows, `fentaris dev` runs such a server with a warning and `fentaris serve` refuses to: place it on a device, or
  # give it sandbox { cloud = false } if you trust it with all that the gateway holds.
  cloud_sandbox = true
}

# A small file server that is built into fentaris. The device's owner chooses its folder.
mcp "files" {
  description = "Files in a folder on your own machine"

  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.workspace]
  }

  setup {
    folder "workspace" {
      description = "The folder to share"
      access      = "read-write"
    }
  }
}

# It runs on the device of whoever calls it.
target "personal" { device = user_default_device() }

placement "files" { target = "personal" }

# Under `fentaris serve`, an AI client needs only the URL, http://127.0.0.1:4000/mcp. It opens a page where you sign in
# with a key from `fentaris key create alice`, or with your company's provider once you add an oidc block.
oauth_server {}

# Nothing is allowed until a rule says so. Add "write_file" to the allow rule, and see what the test says.
policy "everyone" {
  allow "files" { tools = ["list_files", "read_file"] }

  deny "files" {
    tools   = ["read_file", "write_file"]
    when    = path_matches(args.path, "**/.env")
    message = "Environment files are off limits."
  }
}

test "people read on their own device, but not secrets" {
  user = "alice"

  call "files__read_file" {
    args   = { path = "README.md" }
    expect = "allow"
    target = "personal"
  }
  call "files__read_file" {
    args   = { path = ".env" }
    expect = "deny"
  }
  call "files__write_file" {
    args   = { path = "README.md", content = "" }
    expect = "deny"
  }
}
