"""`owp-bundle init`, and the workflows that it writes."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest
import yaml

from owp_verify.producer.team import workflows
from owp_verify.producer.team.project_checks import find_test_command
from tests.support.doc_commands import blocks
from tests.support.recording import write
from tests.support.team import TRUST_FILE, Team


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path, ("lead", "author"), checks=None)


def written(person):
    return tomllib.loads((person.clone / TRUST_FILE).read_text())


def test_without_options_it_finds_the_key_the_name_and_the_tests(team):
    lead = team.lead
    assert "--check" in lead.owp("init", code=2).stderr
    lead.write({"Makefile": "test:\n\ttrue\n"})
    said = lead.owp("init", cwd=lead.clone / "src").stdout
    assert "force pushes" in said and "pull_request_target" in said
    key = " ".join(lead.public_key.read_text().split()[:2])
    assert written(lead)["people"] == [{"name": "lead", "keys": [key]}]
    assert written(lead)["policy"]["checks"] == ["make test"]
    assert "--force" in lead.owp("init", "--check", "true", code=2).stderr
    assert written(lead)["policy"]["checks"] == ["make test"]


def test_text_stays_text_and_mistakes_write_nothing(team):
    lead, author = (f"={person.public_key}" for person in (team.lead, team.author))
    for options, cause in [
        (["--person", "lead"], "NAME=PUBLIC_KEY_FILE"),
        (["--person", f"lead={team.lead.key}"], "private key"),
        (["--person", f"a{lead}", "--person", f"b{lead}"], "key"),
        (["--person", f"a{lead}", "--person", f"b{author}", "--acceptances", "2"], "3 people"),
        (["--exempt", ".github/workflows"], "never exempt"),
        (["--action", "a/b@c\n      - run: id"], "OWNER/REPOSITORY@COMMIT"),
    ]:
        assert cause in team.lead.owp("init", "--check", "true", *options, code=2).stderr
        assert not (team.lead.clone / ".github").exists()
    name, check = 'O\'Neil "{x}" \\ é', 'echo "a\\b"\n[policy]'
    people = ["--person", name + lead, "--person", name + author]
    team.lead.owp("init", *people, "--check", check, "--check", "true", "--exempt", "docs")
    [person], policy = written(team.lead)["people"], written(team.lead)["policy"]
    assert (person["name"], len(person["keys"])) == (name, 2)
    assert policy == {"checks": [check, "true"], "acceptances": 1, "exempt": ["docs"]}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"package.json": '{"scripts": {"test": "jest"}}', "yarn.lock": ""}, "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
        ({"package.json": "[", "go.mod": ""}, "go test ./..."),
        ({"pyproject.toml": "", ".venv/bin/pytest": ""}, ".venv/bin/pytest"),
        ({"tests/test_app.py": "", "Makefile": "test := 1\n"}, "python3 -m pytest"),
    ],
)
def test_the_test_command_is_guessed_from_files(files, command, tmp_path):
    write(tmp_path, files)
    assert find_test_command(tmp_path) == command


def test_the_workflows_pass_actionlint_and_the_guide_shows_them(team):
    guide = blocks("docs/ci-gate.md", "yaml")[0]
    assert yaml.safe_load(guide) == yaml.safe_load(workflows.gate_workflow())
    program = shutil.which("actionlint") or pytest.skip("actionlint is not on PATH")
    team.lead.owp("init", "--check", "true", "--action", "example/owp-verify@v1")
    assert "example/owp-verify@v1" in (team.lead.clone / workflows.GATE_PATH).read_text()
    team.lead.run(program, env={"PATH": os.environ["PATH"]})


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not on PATH")
def test_only_the_latest_stale_gate_of_an_open_pull_request_is_run_again(tmp_path):
    runs = [
        {"databaseId": id_, "displayTitle": f"owp-gate {pull}", "startedAt": at, "status": status}
        for id_, pull, at, status in [
            (1, 7, "2027-01-05T09:00:00Z", "completed"),
            (2, 7, "2027-01-05T09:30:00Z", "completed"),
            (3, 8, "2027-01-05T11:00:00Z", "completed"),  # after the push
            (4, 9, "2027-01-05T09:00:00Z", "completed"),  # closed
        ]
    ]
    gh = f"""#!/bin/sh
    case "$1 $2" in
      api*) echo 2027-01-05T10:00:00Z ;;
      "pr list") shift 7; echo '[{{"number": 7}}, {{"number": 8}}]' | jq -c "$1" ;;
      "run list") echo '{json.dumps(runs)}' ;;
      *) echo "$*" ;;
    esac"""
    write(tmp_path, {"gh": gh})
    (tmp_path / "gh").chmod(0o755)
    [step] = yaml.safe_load(workflows.RERUN)["jobs"]["rerun"]["steps"]
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "GH_REPO": "example/project"}
    said = subprocess.check_output(["bash", "-eo", "pipefail", "-c", step["run"]], env=env)
    assert said == b"run rerun 2\n"
