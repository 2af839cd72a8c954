# Two stock servers run on the gateway's own machine, each held to its own files, hosts and memory.
# It needs Linux with Landlock, and Node.
#
#   fentaris serve examples/confined --var handbook=$PWD/docs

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

variable "handbook" {
  type        = string
  default     = "/srv/handbook"
  description = "A folder on the gateway's machine"
}

mcp "handbook" {
  description = "The company's handbook"
  isolation   = "shared"

  stdio {
    command = "npx"
    args    = ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", setup.folder]
  }

  # In the cloud, this folder is its one grant.
  setup {
    folder "folder" { access = "read" }
  }
  cloud_values = { folder = var.handbook }

  # npx downloads the package, and the server reaches nothing else.
  sandbox {
    hosts  = ["registry.npmjs.org"]
    memory = "1GiB"
  }
}

policy "everyone" {
  allow "memory" {}
  allow "handbook" {}
}

test "both run in the cloud" {
  user = "alice"

  call "memory__read_graph" {
    expect = "allow"
    target = "cloud"
  }
  call "handbook__read_text_file" {
    args   = { path = "holidays.md" }
    expect = "allow"
    target = "cloud"
  }
}
