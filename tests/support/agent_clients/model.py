"""A model that follows a script, and an OpenTelemetry collector, as one HTTP server.

Run as a program inside the network namespace, it serves for as long as a command runs.
"""

import json
import pickle
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.agent_clients.protocols import GenerateContent, Messages, Responses
from tests.support.agent_clients.script import Text

PORT = 8765  # always free, since each session has a network of its own
_PROTOCOLS = {
    "/v1/messages": Messages,
    "/v1/responses": Responses,
    ":streamGenerateContent": GenerateContent,
}


class Model:
    """Keeps one position for each conversation. A sub-agent's prompt names its script."""

    def __init__(self, script, workspace, folder):
        self.scripts, self.remaining = [script], {}
        self.workspace, self.folder = workspace, folder
        self.lock = threading.Lock()

    def prompt_for(self, script):
        self.scripts.append(script)
        return f"Follow script number {len(self.scripts) - 1}."

    def answer(self, path, body):
        """The content type and the text that answer a request."""
        if path in ("/v1/traces", "/v1/logs"):
            self.note(f"{path.removeprefix('/v1/')}.jsonl", json.loads(body))
        kind = next((kind for end, kind in _PROTOCOLS.items() if path.endswith(end)), None)
        if kind is None:
            return "application/json", "{}"
        protocol, request = kind(self.workspace, self.prompt_for), json.loads(body)
        steps = [Text()]
        if protocol.offers_tools(request):
            named = re.findall(r"Follow script number (\d+)", json.dumps(protocol.prompts(request)))
            number = int(named[-1]) if named else 0
            turns = protocol.turns(self.scripts[number], subagent=number > 0)
            steps = next(self.remaining.setdefault(number, iter(turns)), steps)
        self.note("requests.jsonl", {"time": time.monotonic(), "request": request})
        return "text/event-stream", protocol.answer(request, steps)

    def note(self, name, value):
        with (self.folder / name).open("a") as file:
            print(json.dumps(value), file=file)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def do_POST(self):
        body, model = self.body(), self.server.model
        with model.lock:
            content_type, text = model.answer(urlsplit(self.path).path, body)
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def main(folder):
    script, command, workspace, environment = pickle.loads((folder / "plan.pickle").read_bytes())
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    server.model = Model(script, workspace, folder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.run(command, cwd=workspace, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
