"""Starts a real agent client offline, as an ordinary user, against the scripted model."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.agent_clients.model import PORT
from tests.support.paths import ROOT

CLIENTS = ("claude", "codex", "gemini")
INSTALLED = os.environ.get("OWP_TEST_CLIENTS")
needs_clients = pytest.mark.skipif(
    not INSTALLED, reason="set OWP_TEST_CLIENTS to the folder that .ci/agent-clients prints"
)

_URL = f"http://127.0.0.1:{PORT}"
_KEY = "dummy"
_NOBODY = 65534
_PROMPT = "Do the work."
_ARGUMENTS = {
    "claude": ["-p", _PROMPT, "--allowedTools", "Bash,Read,Edit,Write,Agent"],
    "codex": ["exec", "--json", "--skip-git-repo-check", "-s", "danger-full-access", _PROMPT],
    "gemini": ["-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", _PROMPT],
}
_ENVIRONMENTS = {
    "claude": {
        "ANTHROPIC_BASE_URL": _URL,
        "ANTHROPIC_API_KEY": _KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    },
    "codex": {"SCRIPTED_KEY": _KEY},
    "gemini": {
        "GEMINI_API_KEY": _KEY,
        "GOOGLE_GEMINI_BASE_URL": _URL,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    },
}
_CLAUDE_TELEMETRY = {
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_LOGS_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
    "OTEL_EXPORTER_OTLP_ENDPOINT": _URL,
    "OTEL_LOG_TOOL_DETAILS": "1",
}
_CODEX_CONFIG = f"""\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{_URL}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
_CODEX_TELEMETRY = f"""
[otel]
exporter.otlp-http = {{ endpoint = "{_URL}/v1/logs", protocol = "json" }}
trace_exporter.otlp-http = {{ endpoint = "{_URL}/v1/traces", protocol = "json" }}
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_GEMINI_TELEMETRY = {"enabled": True, "traces": True, "otlpEndpoint": _URL, "otlpProtocol": "http"}
_TRANSCRIPTS = {
    "claude": ".claude/projects/**/*.jsonl",
    "codex": ".codex/sessions/**/*.jsonl",
    "gemini": ".gemini/tmp/*/chats/**/*.jsonl",
}


@dataclass
class Finished:
    """A finished command, and what the model and the collector received while it ran."""

    returncode: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def traces(self):
        """A file of OTLP/JSON trace requests, one a line."""
        return self.folder / "traces.jsonl"

    @property
    def logs(self):
        """A file of OTLP/JSON log requests, one a line."""
        return self.folder / "logs.jsonl"

    @property
    def requests(self):
        """Each request to the model, as `{"time": seconds, "request": body}`."""
        with (self.folder / "requests.jsonl").open() as lines:
            return [json.loads(line) for line in lines]

    def told_model(self, text):
        """Whether any request to the model, such as a tool's result, contains `text`."""
        return json.dumps(text)[1:-1] in (self.folder / "requests.jsonl").read_text()


class RealClient:
    """One client with a home of its own under `folder`, which lasts from one `run` to the next.

    `environment` is all that the client gets. Add to it, or to the files in `home`, before `run`.
    """

    def __init__(self, name, folder, *, telemetry=False):
        self.name, self.folder = name, Path(folder)
        self.home, temporary = self.folder / "home", self.folder / "tmp"
        for each in (self.home, temporary):
            each.mkdir(parents=True, exist_ok=True)
        programs = Path(INSTALLED, "node_modules", ".bin").absolute()
        assert (programs / name).exists(), f"{programs} has no {name}"
        search = [programs, Path(sys.executable).parent, Path(shutil.which("node")).parent]
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(temporary),
            "PATH": os.pathsep.join(map(str, [*search, "/usr/bin", "/bin"])),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            **_ENVIRONMENTS[name],
        }
        if name == "codex":
            self.write(".codex/config.toml", _CODEX_CONFIG + _CODEX_TELEMETRY * telemetry)
        elif name == "gemini":
            extra = {"telemetry": _GEMINI_TELEMETRY} if telemetry else {}
            self.write(".gemini/settings.json", json.dumps(_GEMINI_SETTINGS | extra))
        elif telemetry:
            self.environment |= _CLAUDE_TELEMETRY

    def write(self, name, text):
        """Write a file in the client's home."""
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def command(self, *extra):
        """The command line of a session that asks no questions."""
        return [self.name, *_ARGUMENTS[self.name], *map(str, extra)]

    def transcripts(self):
        """The session files that the client has written, those of sub-agents included."""
        return sorted(self.home.glob(_TRANSCRIPTS[self.name]))

    def run(self, script, workspace, command=None, *, timeout=300):
        """Run the client, or a `command` that starts it, with loopback as its only network.

        Every process that the command starts ends with it.
        """
        folder = Path(tempfile.mkdtemp(prefix="session-", dir=self.folder))
        command = [str(word) for word in command or self.command()]
        plan = (script, command, str(workspace), self.environment)
        (folder / "plan.pickle").write_bytes(pickle.dumps(plan))
        isolated = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--die-with-parent"]
        isolated += ["--unshare-net", "--unshare-pid", "--proc", "/proc", "--unshare-user"]
        isolated += ["--uid", str(os.getuid() or _NOBODY), "--gid", str(os.getgid() or _NOBODY)]
        done = subprocess.run(
            [*isolated, sys.executable, "-m", "tests.support.agent_clients.model", folder],
            cwd=ROOT,
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        return Finished(done.returncode, done.stdout, done.stderr, folder)
