# Two stock servers run on the gateway's own machine, each held to its own files, hosts and memory.
# It needs Linux with Landlock, Node and Python.
#
#   fentaris serve examples/confined

gateway {
  cloud_sandbox = true
}

install "memory" {
  node_package {
    package = "@modelcontextprotocol/server-memory"
    version = "2026.8.31"
  }
  output "server" { path = "node_modules/.bin/mcp-server-memory" }
}

mcp "memory" {
  description = "A knowledge graph of your own"
  isolation   = "user"

  # Each person has their own path.data, and no one's server can open another's.
  stdio {
    command = install.memory.server
    env     = { MEMORY_FILE_PATH = "${path.data}/memory.jsonl" }
  }

  sandbox {
    network   = false
    memory    = "256MiB"
    processes = 8
  }
}

install "fetch" {
  python {
    package = "mcp-server-fetch"
    version = "2025.4.7"
  }
  output "server" { path = "bin/mcp-server-fetch" }
}

mcp "docs" {
  description = "Reads the manuals of Python and Go"

  stdio { command = install.fetch.server }

  # Whatever address a model asks for, the server reaches only these.
  sandbox {
    hosts  = ["docs.python.org", "go.dev", "*.go.dev"]
    memory = "512MiB"
  }
}

policy "everyone" {
  allow "memory" {}
  allow "docs" {}
}

test "both run in the cloud" {
  user = "alice"

  call "memory__read_graph" {
    expect = "allow"
    target = "cloud"
  }
  call "docs__fetch" {
    args   = { url = "https://go.dev/doc/" }
    expect = "allow"
    target = "cloud"
  }
}
