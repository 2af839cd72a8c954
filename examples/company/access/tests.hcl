test "a developer builds on the pool, and publishes only with approval" {
  user   = "bob@example.com"
  claims = ["eng"]
  now    = "2030-01-07T09:00:00Z" # a Monday

  call "build__run_tests" {
    expect = "allow"
    target = "builders"
  }
  call "build__publish" { expect = "approve" }
}

test "nothing is published on a Sunday" {
  user   = "bob@example.com"
  claims = ["eng"]
  now    = "2030-01-06T09:00:00Z"

  call "build__publish" { expect = "deny" }
}

test "support files issues in its own project only" {
  user   = "carol@example.com"
  claims = ["customer-care"]

  call "tracker__create_issue" {
    args   = { project = "support" }
    expect = "allow"
    target = "cloud"
  }
  call "tracker__create_issue" {
    args   = { project = "payments" }
    expect = "deny"
  }
  call "build__run_tests" { expect = "deny" }

  # Closing one takes the portal.
  call "tracker__close_issue" { expect = "deny" }
  call "tracker__close_issue" {
    client = "portal"
    expect = "allow"
  }
}
