"""An MCP server that fetches an address with Python's own library."""
import json, sys, urllib.request

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        try:
            text = urllib.request.urlopen(request["params"]["arguments"]["text"]).read().decode()
        except OSError as error:
            text = f"failed: {error}"
        answer = {"result": {"content": [{"type": "text", "text": text}]}}
    elif request["method"] == "initialize":
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "fetch", "version": "1"}}}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "fetch", "inputSchema": {"type": "object"}}]}}
    else:
        answer = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
