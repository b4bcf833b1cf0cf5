"""action.yml under a policy, against a git server on this machine that demands a token."""

import json
import os
import re
import subprocess
import sys
import tomllib
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.doc_commands import blocks
from tests.support.paths import ROOT
from tests.support.team import Team
from tests.support.team_copies import FILES, edit, origin_tip, propose, squash

TOKEN = "a-token-for-this-test"


class PrivateRepositories(BaseHTTPRequestHandler):
    """Hands requests that have the token to `git http-backend`."""

    def do_GET(self):
        login = b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if self.headers.get_all("Authorization") != [f"Basic {login}"]:
            return self.send_error(401)
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.check_output(["git", "http-backend"], env=env, input=body)
        return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path, ("author", "reviewer"), FILES, exempt=["docs"])
    propose(team.author, "fix", *edit(2, "fixed"))
    team.reviewer.owp("review", "fix", "--yes")
    return team


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), PrivateRepositories) as running:
        running.folder = tmp_path
        Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_the_action_needs_nothing_of_the_checkout(team, server, tmp_path):
    author, base, head = team.author, origin_tip(team, "main"), origin_tip(team, "fix")
    (empty := tmp_path / "empty").mkdir()
    # Shallow, partial, sparse and without credentials; and another user's, where we can do that.
    author.git("config", "uploadpack.allowFilter", "true", cwd=team.origin)
    sparse = tmp_path / "sparse"
    author.git(
        "clone", "-q", "--depth=1", "--filter=blob:none", "--sparse", team.origin.as_uri(), sparse
    )
    author.git("remote", "set-url", "origin", f"{server}/origin.git", cwd=sparse)
    if os.geteuid() == 0:
        author.run("chown", "-R", "65534", sparse)

    def action(name, event, workspace=sparse, commit=base, code=0, token=TOKEN):
        files = {key: tmp_path / key for key in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
        for path in files.values():
            path.write_text("")
        files["EVENT_PATH"].write_text(
            json.dumps({"repository": {"default_branch": "main"}} | event)
        )
        github = files | {"WORKSPACE": workspace, "EVENT_NAME": name, "SHA": commit}
        github |= {"SERVER_URL": server, "REPOSITORY": "origin.git"}
        env = {f"GITHUB_{key}": str(value) for key, value in github.items()} | {"OWP_TOKEN": token}
        done = author.run(
            sys.executable, "-I", "-m", "owp_verify.cli.github_action", env=env, code=code
        )
        assert token not in done.output
        return files["OUTPUT"].read_text() + files["STEP_SUMMARY"].read_text()

    def pull(commit):
        return {"pull_request": {"head": {"sha": commit, "ref": "fix"}, "base": {"ref": "main"}}}

    said = action("pull_request_target", pull(head))
    assert "verdict=VERIFIED" in said and origin_tip(team) in said
    assert action("pull_request_target", pull(head), token="another-token", code=2) == ""
    group = {"head_sha": head, "base_sha": base, "base_ref": "refs/heads/main", "head_ref": "queue"}
    action("merge_group", {"merge_group": group}, empty)

    author.git("switch", "--quiet", "--create", "docs", "main")
    exempt = author.commit({"docs/more.md": "More.\n"})
    author.owp("push")
    assert "verdict=EXEMPT" in action("pull_request_target", pull(exempt), empty)

    pushed = {"ref": "refs/heads/main", "before": base}
    action("push", pushed, empty, landed := squash(author, "fix"))
    team.reviewer.owp("review", "fix", "--withdraw", "--reason", "It loses data")
    assert "It loses data" in action("push", pushed, empty, landed, code=4)


def test_the_guides_gitlab_job_fetches_the_evidence(team, tmp_path):
    job = yaml.safe_load(blocks("docs/ci-gate.md", "yaml")[1])["owp-gate"]
    clone = tmp_path / "runner"
    team.author.git("clone", "-q", "--single-branch", "-b", "fix", team.origin.as_uri(), clone)
    variables = {
        "CI_DEFAULT_BRANCH": "main",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_COMMIT_SHA": origin_tip(team, "fix"),
    }
    done = team.author.run("bash", "-ec", "\n".join(job["script"]), cwd=clone, env=variables)
    assert done.stdout.startswith("VERIFIED")


def test_the_pinned_versions_are_those_that_the_project_accepts():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    text = (ROOT / "action-requirements.txt").read_text()
    pinned = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
    for line in project["dependencies"] + project["optional-dependencies"]["timestamps"]:
        wanted = Requirement(line)
        assert pinned[wanted.name] in wanted.specifier, line
    assert "://" not in text
