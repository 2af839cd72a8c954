# Membership comes from the groups that the sign-in token lists.

group "directory" {
  for_each = { developers = "eng", release = "eng-release", support = "customer-care" }
  claims   = [each.value]
}

group "platform" {
  members = ["alice@example.com"]
  role    = "admin"
}
