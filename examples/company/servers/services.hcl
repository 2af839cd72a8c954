# Services that the gateway reaches itself. Their tokens never leave it.

secret "tracker" { file = "/run/secrets/tracker" }
secret "wiki" { file = "/run/secrets/wiki" }

mcp "services" {
  for_each = {
    tracker = { url = "https://tracker.example/mcp", token = secret.tracker }
    wiki    = { url = "https://wiki.example/mcp", token = secret.wiki }
  }

  http {
    url     = each.value.url
    headers = { Authorization = "Bearer ${each.value.token}" }
  }
}
