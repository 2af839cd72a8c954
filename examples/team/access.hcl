# Members paste the gateway's URL into their AI client, and sign in with their key on the page that it opens.
oauth_server {}

group "team" { members = ["alice", "bob", "carol"] }

user "alice" { default_device = "Mac Studio" }

locals {
  # The tools of the filesystem server that open one file, named in `path`.
  file_tools = ["read_file", "read_text_file", "read_media_file", "write_file", "edit_file"]
}

policy "team" {
  groups = ["team"]

  allow "filesystem" { tools = concat(local.file_tools, ["list_*", "search_files", "create_directory"]) }
  allow "notes" { tools = ["list_files", "read_file"] }
  allow "tracker" {}

  deny "filesystem" {
    tools   = local.file_tools
    when    = path_matches(args.path, "**/.env*")
    message = "Environment files are off limits."
  }

  deny "tracker" { tools = ["delete_*"] }

  limit "tracker" {
    calls = 100
    per   = "1m"
  }
}

test "a member works on their own laptop" {
  user = "bob"

  call "filesystem__write_file" {
    args   = { path = "/home/bob/app/main.go" }
    expect = "allow"
    target = "laptop"
  }
  call "filesystem__read_text_file" {
    args   = { path = "/home/bob/app/.env.local" }
    expect = "deny"
  }
  call "tracker__create_issue" {
    expect = "allow"
    target = "cloud"
  }
  call "tracker__delete_issue" { expect = "deny" }
}

test "someone outside the team gets nothing" {
  user = "mallory"

  call "notes__list_files" { expect = "deny" }
  call "tracker__list_issues" { expect = "deny" }
}
