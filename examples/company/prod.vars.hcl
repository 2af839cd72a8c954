host                     = "mcp.example"
tracker_calls_per_minute = 300
