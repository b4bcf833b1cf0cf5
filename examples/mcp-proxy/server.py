"""A tiny MCP server on stdio with two file tools. It checks nothing; the proxy does."""

import json
import sys
from pathlib import Path

PARAMETERS = {"read_file": ["path"], "write_file": ["path", "content"]}


def schema(names):
    properties = {name: {"type": "string"} for name in names}
    return {"type": "object", "properties": properties, "required": names}


def call_tool(name, arguments):
    path = Path(arguments["path"])
    try:
        if name == "write_file":
            path.write_text(arguments["content"])
        return {"content": [{"type": "text", "text": path.read_text()}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "files", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-11-25", **about}}
    if method == "tools/list":
        tools = [{"name": tool, "inputSchema": schema(names)} for tool, names in PARAMETERS.items()]
        return {"result": {"tools": tools}}
    if method == "tools/call" and params["name"] in PARAMETERS:
        return {"result": call_tool(params["name"], params["arguments"])}
    return {"error": {"code": -32601, "message": "no such method or tool"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
