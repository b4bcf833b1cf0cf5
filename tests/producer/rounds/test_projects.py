"""Real projects, as they are: the agent and the checks use their installed packages."""

import json
import shutil
import sys

import pytest

from tests.producer.rounds.jobs import agent, report_of
from tests.support.team import Team

each_mechanism = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])


def try_both_ways(person, mechanism, check, wrong, right):
    """The agent can run the check, and the check's result follows the candidate."""
    chosen = {"OWP_CONFINEMENT": mechanism}
    person.owp("run", "Fix", *agent(f"{wrong}; ! {check}"), env=chosen, code=4)
    person.owp("run", "Fix", *agent(f"{right}; {check}"), env=chosen)
    (summary,) = report_of(person).checks
    assert summary.passed and summary.confined and summary.used_ignored_files
    assert "exit code" not in person.owp("run", "Again", *agent(check), env=chosen).stdout
    person.run("sh", "-c", check)


@each_mechanism
def test_python_with_an_editable_install(tmp_path, mechanism):
    files = {
        ".gitignore": ".venv/\n",
        "src/answer.py": "VALUE = 1\n",
        "tests/test_answer.py": "import answer, other\nexit(answer.VALUE != other.WANTED)\n",
    }
    check = ".venv/bin/python tests/test_answer.py"
    alice = Team(tmp_path, files=files, checks=[check]).alice
    alice.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    (packages,) = alice.clone.glob(".venv/lib/*/site-packages")
    (packages / "__editable__.answer-1.pth").write_text(f"{alice.clone}/src\n")
    (packages / "other.py").write_text("WANTED = 42\n")
    edit = "echo 'VALUE = {}' > src/answer.py".format
    try_both_ways(alice, mechanism, check, edit(4), edit(42))
    assert report_of(alice).candidate.changed_paths == ["src/answer.py"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
@each_mechanism
def test_node_with_node_modules(tmp_path, mechanism):
    files = {
        ".gitignore": "node_modules/\n",
        ".npmrc": "offline=true\nupdate-notifier=false\n",
        "package.json": json.dumps({"scripts": {"test": "tester"}}),
        "index.js": "module.exports = 1\n",
    }
    alice = Team(tmp_path, files=files, checks=["npm test"]).alice
    tester = "#!/usr/bin/env node\nprocess.exit(require(process.cwd() + '/index.js') == 42 ? 0 : 1)"
    alice.write({"node_modules/tester/cli.js": tester})
    (alice.clone / "node_modules/tester/cli.js").chmod(0o755)
    (alice.clone / "node_modules/.bin").mkdir()
    (alice.clone / "node_modules/.bin/tester").symlink_to("../tester/cli.js")
    edit = "echo 'module.exports = {}' > index.js".format
    try_both_ways(alice, mechanism, "npm test", edit(4), edit(42))
