# A company: single sign-on, groups from its directory, laptops and a pool of build machines.
# The defaults are for staging. For production: fentaris plan --var-file prod.vars.hcl

variable "host" {
  type        = string
  default     = "mcp.staging.example"
  description = "The gateway's public name"
}

variable "tracker_calls_per_minute" {
  type    = number
  default = 30
}

gateway {
  listen        = "0.0.0.0:4000" # behind a proxy that ends TLS
  public_origin = "https://${var.host}"
}

oidc "company" {
  issuer         = "https://login.example"
  audiences      = ["https://${var.host}/mcp"]
  scopes         = ["openid", "email"]
  user_claim     = "email"
  claims_max_age = "30d"

  client_id       = "fentaris"     # the console
  login_client_id = "fentaris-cli" # fentaris login
  mcp_client_id   = "fentaris-mcp" # AI clients
}

edge_control {
  enabled        = true
  default_target = "builders"
}

audit { retain = "365d" }
