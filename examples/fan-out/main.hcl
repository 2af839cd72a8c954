# An AI agent runs one tool on every machine of a pool, with edge__call_many:
#
#   fentaris edge token --pool build --uses 8      # join each machine with it, and run `fentaris edge setup logs` there
#   fentaris call edge__call_many '{"selector": {"requires": {"pool": "build"}}, "tool": "logs__list_files"}' --as user:alice
#
# To try it on this machine alone: fentaris dev examples/fan-out --user alice --set logs.folder=.

# Confines any stdio server that you add to the cloud.
gateway { cloud_sandbox = true }

mcp "logs" {
  description = "The build logs of one machine"

  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.folder]
  }

  setup {
    folder "folder" { description = "Where this machine keeps its build logs" }
  }
}

group "oncall" { members = ["alice"] }

pool "build" { groups = ["oncall"] }

target "builders" { device = pool("build") }

placement "logs" { target = "builders" }

edge_control {
  enabled        = true
  default_target = "builders"
}

policy "oncall" {
  groups = ["oncall"]

  # Each child of edge__call and edge__call_many is judged by this rule again.
  allow "logs" { tools = ["list_files", "read_file"] }

  allow "edge" { tools = ["list", "get", "select", "call", "call_many"] }
}

test "whoever is on call reads logs across the pool" {
  user = "alice"

  call "edge__call_many" { expect = "allow" }
  call "logs__read_file" {
    expect = "allow"
    target = "builders"
  }
  call "logs__write_file" { expect = "deny" }
}
