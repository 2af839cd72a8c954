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
  cloud_sandbox = true
}

# People paste the gateway's URL into their AI client, and sign in at the company's provider.
oauth_server {
  # Policy can rely on this id, since only the portal has its secret.
  client "portal" {
    name          = "Support portal"
    redirect_uris = ["https://portal.example/callback"]
    secret        = secret.portal
  }
}

secret "portal" { env = "PORTAL_CLIENT_SECRET" }
secret "oidc" { env = "OIDC_CLIENT_SECRET" }

oidc "company" {
  issuer         = "https://login.example"
  scopes         = ["openid", "email", "offline_access"]
  user_claim     = "email"
  claims_max_age = "30d"

  # The gateway is the provider's only client.
  client_id     = "fentaris"
  client_secret = secret.oidc
}

edge_control {
  enabled        = true
  default_target = "builders"
}

audit { retain = "365d" }
