# Two endpoints over the same servers: a short list for work on code, and a search over everything.

# Confines any stdio server that you add to the cloud.
gateway { cloud_sandbox = true }

mcp "tracker" {
  description = "The issue tracker"

  http { url = "https://tracker.example/mcp" }

  # The server's own description says only "Run a query."
  tool "query" {
    description = "Find issues by their text, label or assignee."
    examples    = ["what bugs are open", "who is working on the login page"]
  }
}

mcp "wiki" {
  description = "The team's wiki"

  http { url = "https://wiki.example/mcp" }
}

# Served at /mcp/coding.
toolset "coding" {
  description = "For work on code"

  include "tracker" { tools = ["query", "*_issue"] }
  include "wiki" { read_only = true }
}

# Served at /mcp/everything. It lists search_tools, call_tool, call_read_only_tool and tracker__query.
toolset "everything" {
  include "*" {}

  search { always = ["tracker__query"] }
}

group "team" { members = ["alice", "bob"] }

# A toolset only narrows what this allows.
policy "team" {
  groups = ["team"]

  allow "*" {}
  deny "tracker" { tools = ["delete_*"] }
}

test "coding files issues, and only reads the wiki" {
  user    = "alice"
  toolset = "coding"

  call "tracker__create_issue" { expect = "allow" }
  call "tracker__create_project" { expect = "deny" }
  call "wiki__read_page" {
    read_only = true
    expect    = "allow"
  }
  call "wiki__edit_page" {
    read_only = false
    expect    = "deny"
  }
}

test "a toolset grants nothing" {
  user    = "alice"
  toolset = "everything"

  call "call_tool" {
    args   = { name = "tracker__create_project", arguments = { title = "Docs" } }
    expect = "allow"
  }
  call "call_tool" {
    args   = { name = "tracker__delete_issue" }
    expect = "deny"
  }
}
