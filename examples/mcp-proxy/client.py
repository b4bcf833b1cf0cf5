"""A scripted MCP client. Usage: client.py SERVER_COMMAND..."""

import itertools
import json
import subprocess
import sys

server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
ids = itertools.count(1)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def request(method, **params):
    send(id=next(ids), method=method, params=params)
    return json.loads(server.stdout.readline())["result"]


def call(tool, **arguments):
    result = request("tools/call", name=tool, arguments=arguments)
    text = result["content"][0]["text"]
    print(f"{tool} {arguments['path']}: {text if result.get('isError') else 'succeeded'}")
    return text


about = {"name": "example", "version": "1"}
request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
send(method="notifications/initialized")
source = call("read_file", path="src/greeting.py")
call("write_file", path="src/../check.py", content="")
call("write_file", path="src/greeting.py", content=source.replace("Helo", "Hello"))
server.stdin.close()
sys.exit(server.wait())
