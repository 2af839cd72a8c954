policy "everyone" {
  allow "wiki" { tools = ["search", "read_*"] }

  limit "tracker" {
    calls = var.tracker_calls_per_minute
    per   = "1m"
  }
}

policy "support" {
  groups = ["support"]

  allow "tracker" { tools = ["get_*", "list_*"] }
  allow "tracker" {
    tools = ["create_issue"]
    when  = args.project == "support"
  }
  allow "tracker" {
    tools = ["close_issue"]
    when  = client == "portal"
  }
}

policy "engineering" {
  groups = ["developers", "release"]

  allow "tracker" {}
  allow "build" {}
  allow "edge" { tools = ["list", "get", "select", "call"] }

  approve "build" {
    tools   = ["publish"]
    by      = ["release"]
    timeout = "15m"
  }

  deny "build" {
    tools   = ["publish"]
    when    = contains(["Sat", "Sun"], formatdate("EEE", now))
    message = "Nothing is published at the weekend."
  }
}
