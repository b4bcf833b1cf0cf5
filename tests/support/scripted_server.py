"""Logs each line that reaches it, and sends back what the line's `_meta.reply` dictates."""

import json
import sys

with open(sys.argv[1], "wb", buffering=0) as log:
    for line in sys.stdin.buffer:
        log.write(line)
        request = json.loads(line)
        if isinstance(request, dict) and (reply := request.get("params", {}).get("_meta")):
            sys.stdout.buffer.write(reply["reply"].encode())
            sys.stdout.buffer.flush()
