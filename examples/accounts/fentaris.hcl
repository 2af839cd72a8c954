# Two services in the cloud, each reached as the person who is calling.

# Confines any stdio server that you add to the cloud.
gateway { cloud_sandbox = true }

# Each person signs in at the tracker. The gateway discovers its provider, and registers itself there.
mcp "tracker" {
  description = "The issue tracker, as you"

  http {
    url = "https://tracker.example/mcp"
    oauth { scopes = ["read", "write"] }
  }
}

# The wiki has no sign-in: each person gives the gateway a token of their own.
mcp "wiki" {
  description = "The wiki, as you"

  http {
    url = "https://wiki.example/mcp"
    headers = {
      Authorization = "Bearer ${setup.token}"
      X-User        = user.id
    }
  }

  setup {
    secret "token" { description = "Your personal token for the wiki" }
  }

  user_values = ["token"]
}

# Members paste the gateway's URL into their AI client, and sign in with their key on the page that it opens.
oauth_server {}

group "team" { members = ["alice", "bob"] }

# Policy holds whatever a person's own account could do.
policy "team" {
  groups = ["team"]

  allow "tracker" {}
  allow "wiki" { tools = ["search", "read_*"] }

  deny "tracker" { tools = ["delete_*"] }
}

test "a member files issues, and only reads the wiki" {
  user = "alice"

  call "tracker__create_issue" {
    expect = "allow"
    target = "cloud"
  }
  call "tracker__delete_issue" { expect = "deny" }
  call "wiki__read_page" { expect = "allow" }
  call "wiki__edit_page" { expect = "deny" }
}
