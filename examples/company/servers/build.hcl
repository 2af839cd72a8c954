# Builds run on the pool. A developer's session may choose their laptop instead.

mcp "build" {
  description   = "Builds and tests a checkout"
  call_timeout  = "20m"
  upgrade_grace = "7d"

  stdio {
    command = "build-server"
    args    = ["--jobs=${setup.jobs}"]
    cwd     = setup.checkout
  }

  setup {
    folder "checkout" { access = "read-write" }
    number "jobs" {
      default = 4
      min     = 1
      max     = 64
    }
  }
}

pool "build" { groups = ["developers", "release"] }

target "builders" { device = pool("build") }
target "laptop" { device = [session_device(), user_default_device()] }

placement "build" { target = "builders" }

placement "build" {
  groups       = ["developers"]
  target       = "builders"
  alternatives = ["laptop"]
}
