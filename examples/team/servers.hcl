# A team whose servers run on each member's laptop, beside that member's files, with one shared service in the cloud.

# Confines any stdio server that you add to the cloud.
gateway { cloud_sandbox = true }

mcp "filesystem" {
  description = "Your project folders"

  stdio {
    command = "npx"
    args    = ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", setup.projects]
  }

  setup {
    folder "projects" {
      description = "The folders that an assistant may work in"
      access      = "read-write"
      multiple    = true
    }
  }
}

mcp "notes" {
  description = "Your notes, to read"

  stdio {
    command = "fentaris"
    args    = ["mcp", "files", setup.notes]
  }

  setup {
    folder "notes" { description = "The folder that holds your notes" }
  }

  sandbox { network = false }
}

mcp "tracker" {
  description = "The team's issue tracker"

  http {
    url     = "https://tracker.example/mcp"
    headers = { Authorization = "Bearer ${secret.tracker}" }
  }
}

secret "tracker" { env = "TRACKER_TOKEN" }

# The device that the client's Fentaris-Device header names, or else the member's default one.
target "laptop" { device = [session_device(), user_default_device()] }

placement "on_laptops" {
  for_each = ["filesystem", "notes"]
  target   = "laptop"
}

placement "tracker" { target = "cloud" }
