# The agent installs the npm filesystem server on each person's own device. The device needs only Node.
#
#   fentaris dev examples/install --set filesystem.workspace=$HOME/notes
#
# On an enrolled device, `fentaris edge setup filesystem` shows all this, and asks for approval and for the folder.

# Confines any stdio server that you add to the cloud.
gateway { cloud_sandbox = true }

install "filesystem" {
  node_package {
    package = "@modelcontextprotocol/server-filesystem"
    version = "2026.8.31"
  }
  output "server" { path = "node_modules/.bin/mcp-server-filesystem" }
}

mcp "filesystem" {
  description = "Reads one folder on your own machine"

  stdio {
    command = install.filesystem.server
    args    = [setup.workspace]
  }
  setup {
    folder "workspace" { access = "read" }
  }
  sandbox {
    network = false
  }
}

target "personal" { device = user_default_device() }

placement "filesystem" { target = "personal" }

# Policy allows every tool, and a write still fails: the kernel holds the server to its read-only grant.
policy "everyone" {
  allow "filesystem" {}
}

test "files are read on the caller's own device" {
  user = "alice"

  call "filesystem__read_text_file" {
    args   = { path = "notes.md" }
    expect = "allow"
    target = "personal"
  }
}
