gateway { anonymous_user = "alice" }
mcp "server" {
  stdio {
    command = "worded-server"
    args    = ["first", ""]
  }
}
target "personal" { device = user_default_device() }
placement "server" { target = "cloud" }
policy "all" {
  allow "server" {}
}
