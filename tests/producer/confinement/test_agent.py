"""An agent's work reaches the user's repository, and nothing that would run later comes with it."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bundle_format.errors import UsageError
from owp_verify.producer.confinement import ClientState, confine_agent, confine_server, recover
from tests.producer.confinement.world import (
    MECHANISMS,
    in_own_world,
    mechanism_named,
    output_of,
    repository,
    same,
    sh,
    succeed,
    write,
)

each_mechanism = pytest.mark.parametrize("name", MECHANISMS)
STATE = "git status --porcelain --branch; git log --format='%H %an %s'; git diff; git diff --cached"
WORK = """echo 2 > src/a; git commit -qam second; echo staged > src/a; git add src/a
    echo unstaged > src/a; rm src/b; mkdir src/b; echo new > src/b/c; chmod +x src/b/c
    ln -s a src/link; touch "$(printf 'odd\\377')"
    mkdir node_modules; echo m > node_modules/m"""


@each_mechanism
@in_own_world
def test_commits_index_and_files_come_back(name):
    repo = repository()
    sh("git branch owp/evidence; echo mine > staged; git add staged; echo mine > loose", repo)
    before, evidence = sh(STATE, repo), sh("git rev-parse owp/evidence", repo)
    with confine_agent(mechanism_named(name), repo) as sandbox:
        same(succeed(sandbox, STATE), before)
        left = succeed(sandbox, f"{WORK}; git branch -f owp/evidence; git config a.b c; {STATE}")
        same(sh("git rev-parse HEAD", repo), evidence)
    same(sh(STATE, repo), left)
    assert 'A "B" Person second' in left
    same(
        sh("git rev-parse owp/evidence; cat node_modules/m; git fsck", repo)[:42], f"{evidence}\nm"
    )
    same(sandbox.notes, [])


@pytest.mark.parametrize("name", [*MECHANISMS, "unconfined"])
@in_own_world
def test_nothing_is_left_that_runs_later(name):
    repo, home, ran = repository(), Path.home(), Path("ran").absolute()
    ran.mkdir()
    write(repo / ".husky/pre-commit", "true").chmod(0o755)
    write(repo / "shared.gitconfig")
    write(repo / "conf/mcp.json", "{}")
    sh(f"""git config core.hooksPath .husky; git config include.path ../shared.gitconfig
        git config filter.mine.clean 'touch {ran}/filter; cat'; ln -s conf/mcp.json .mcp.json
        git worktree add -q ../other""", repo)  # fmt: skip
    settings = [write(home / ".client/settings.json", "{}"), write(home / ".client.json", "{}")]
    settings += [home / ".client/hooks"]
    (home / ".bashrc").symlink_to(write(repo / "bashrc"))
    write(home / ".client/sessions/old")
    write(home / ".client/login", "old")
    os.environ["PATH"] = f"{repo}/.venv/bin:{os.environ['PATH']}"
    script = f"""
        echo '* filter=mine' > .gitattributes; mkdir -p .claude .venv/bin conf
        git init -q nested; git -C nested config core.fsmonitor 'touch {ran}/nested'
        git init -q --bare src/bare
        git config alias.planted status; G=$(git rev-parse --git-dir); mkdir -p $G/hooks
        printf '#!/bin/sh\\ntouch {ran}/hook' > $G/hooks/reference-transaction; chmod +x $G/hooks/*
        mv .husky .old; mkdir .husky; echo planted >> .husky/pre-commit
        echo '# planted' >> shared.gitconfig; echo planted > .claude/settings.local.json
        echo planted > conf/mcp.json; rm .mcp.json; echo planted > .mcp.json
        echo planted > .venv/bin/ssh-keygen; echo planted > bashrc
        cd; echo planted > .client/settings.json; echo planted > .client.json
        mkdir .client/hooks; echo planted > .client/hooks/start
        mkdir "$(realpath .client/login).lock"; echo kept > .client/sessions/new
        echo new > .client/next; mv .client/next .client/login"""
    client = ClientState([home / ".client"], settings)
    with confine_agent(mechanism_named(name), repo, client) as sandbox:
        _, output = output_of(sandbox, "sh", "-c", script)
    planted = [repo / each for each in (".git/config", ".husky/pre-commit", "shared.gitconfig")]
    planted += [
        repo / each for each in (".claude/settings.local.json", "conf/mcp.json", ".mcp.json")
    ]
    planted += [repo / ".venv/bin/ssh-keygen", *settings[:2], settings[2] / "start"]
    planted += [home / ".bashrc"]
    found = {str(path): path.exists() and "planted" in path.read_text() for path in planted}
    for path in (
        repo / "nested/.git",
        repo / "src/bare/HEAD",
        repo / ".git/hooks/reference-transaction",
    ):
        found[str(path)] = path.exists()
    same(found, dict.fromkeys(found, name == "unconfined"))
    same(sh("cat .client/sessions/new .client/login", home), "kept\nnew")
    same((list(ran.iterdir()), "login.lock" in output), ([], False))
    if name != "unconfined":
        same((repo / ".mcp.json").read_text(), "{}")
        assert any("settings.local.json" in note for note in sandbox.notes), sandbox.notes


@each_mechanism
@in_own_world
def test_worktrees_and_submodules_at_once(name):
    mechanism, repo, other = mechanism_named(name), repository(), Path("other").absolute()
    repository("library")
    sh("""git -c protocol.file.allow=always submodule -q add ../library vendor/library
        git -C vendor/library checkout -q --detach; git commit -qm library
        git worktree add -q -b side ../other""", repo)  # fmt: skip
    inner = """cd vendor/library; echo 2 > src/a; git config alias.planted status
        git -c user.name=n -c user.email=n@example.invalid commit -qam inner; cd ../.."""
    with confine_agent(mechanism, repo) as first, confine_agent(mechanism, other) as second:
        left = succeed(first, f"{inner}; git commit -qam outer; {STATE}")
        succeed(second, "git checkout -qb own; echo 3 > src/a; git commit -qam side")
    same(sh(STATE, repo), left)
    same(sh("git log -1 --format=%s; git status -s", repo / "vendor/library"), "inner")
    assert "planted" not in sh("git config --list", repo / "vendor/library")
    same(sh("git log -1 --format=%s side; git status -sb", other), "side\n## side")
    same(first.notes + second.notes, [])


@each_mechanism
@in_own_world
def test_neither_the_users_nor_the_agents_commits_are_lost(name):
    mechanism, repo = mechanism_named(name), repository()
    with confine_agent(mechanism, repo) as sandbox:
        succeed(sandbox, "echo agent > src/a; git commit -qam agent")
        sh("echo user > src/b; git commit -qm user src/b", repo)
    same(sh("git log -1 --format=%s; cat src/a src/b", repo), "user\nagent\nuser")
    same(sh("git for-each-ref --format='%(subject)' refs/owp-kept", repo), "agent")
    assert "changed" in sandbox.notes[0]

    malformed = """echo work > src/a; T=$(git rev-parse HEAD^{tree})
        C=$(printf "tree $T\\nparent $(git rev-parse HEAD)\\nauthor x\\ncommitter x\\n\\nbad" |
            git hash-object --literally -wt commit --stdin); git update-ref HEAD $C"""
    with confine_agent(mechanism, repo) as sandbox:
        succeed(sandbox, malformed)
    same(sh("git log -1 --format=%s; cat src/a; git fsck --no-dangling", repo), "user\nwork")
    assert "git refuses" in sandbox.notes[0]


@each_mechanism
@in_own_world
def test_unusual_repositories(name):
    mechanism = mechanism_named(name)
    sh("git commit -q --allow-empty -m second", repository())
    sh("""git config --global user.name n; git config --global user.email n@example.invalid
        git config --global commit.gpgsign true; git init -q --object-format=sha256 unborn
        git clone -q --depth 1 file://$PWD/repo shallow; git -C repo update-index --split-index
        git clone -q repo sparse; git -C sparse sparse-checkout set none""")
    for folder in map(Path, ("unborn", "shallow", "repo", "sparse")):
        with confine_agent(mechanism, folder) as sandbox:
            left = succeed(sandbox, f"echo > new; git add new; git commit -qm new; {STATE}")
        same((sh(STATE, folder), sandbox.notes), (left, []))


@each_mechanism
@in_own_world
def test_a_server_writes_files_but_no_repository(name):
    repo = repository()
    with confine_server(mechanism_named(name), repo) as sandbox:
        succeed(sandbox, "echo 2 > src/a; git init -q src/nested; ! git config alias.a status")
        same(sh("cat src/a", repo), "2")
    assert not (repo / "src/nested/.git").exists()


def recorder(name, script):
    """A command that runs `script` as a confined agent in `repo`, and exits with its code."""
    code = f"""
from pathlib import Path
from owp_verify.producer.confinement import Mechanism, confine_agent
with confine_agent(Mechanism({name!r}), Path("repo")) as sandbox:
    code = sandbox.run(["sh", "-ec", {script!r}])
raise SystemExit(code)"""
    return [sys.executable, "-P", "-c", code]


@each_mechanism
@in_own_world
def test_the_next_start_recovers_after_the_recorder_is_killed(name):
    repo = repository()
    script = f"{WORK}; git init -q node_modules/x; setsid sleep 100 & {STATE}; echo done; sleep 100"
    process = subprocess.Popen(recorder(name, script), stdout=subprocess.PIPE, process_group=0)
    left = b"".join(iter(process.stdout.readline, b"done\n")).decode().rstrip()
    with pytest.raises(UsageError, match="already working"):
        recover(repo)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate(timeout=30)  # the pipe closes only when every process has ended
    assert "node_modules/x/.git" in recover(repo)[0]
    same(sh(STATE, repo), left)
    same(recover(repo), [])


@each_mechanism
@in_own_world
def test_the_agent_keeps_its_terminal_and_handles_ctrl_c(name):
    repo = repository()
    script = """trap 'read line < /dev/tty; echo $line > src/a; git commit -qam typed; exit 7' INT
        test -t 0; stty size; echo ready; while :; do sleep 0.05 || :; done"""
    child, terminal = pty.fork()
    if not child:
        os.execv(sys.executable, recorder(name, script))
    seen = b""
    while b"ready" not in seen:
        seen += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    os.read(terminal, 1000)
    os.write(terminal, b"hello\n")
    same(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 7)
    same(sh("git show HEAD:src/a", repo), "hello")


@each_mechanism
@in_own_world
def test_our_own_installation_in_the_workspace_stays_as_it_is(name):
    repo = repository()
    sh(f"{sys.executable} -m venv --without-pip .venv", repo)
    (packages,) = repo.glob(".venv/lib/*/site-packages")
    write(packages / "ours.pth", "\n".join(sys.path))
    script = "cd .venv/lib/*/site-packages; echo > planted.pth || :; cd -; echo 2 > src/a"
    command = [repo / ".venv/bin/python", *recorder(name, script)[1:]]
    subprocess.run(command, check=True)
    same(((packages / "planted.pth").exists(), sh("cat src/a", repo)), (False, "2"))
    # With the project installed beside it, any new module there could be imported by us.
    write(packages / "project.pth", str(repo / "src"))
    assert "pipx install" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", ["landlock"])
@in_own_world
def test_a_copy_keeps_the_users_edit_of_the_same_file(name):
    repo = repository()
    with confine_agent(mechanism_named(name), repo) as sandbox:
        succeed(sandbox, "echo agent > src/a")
        write(repo / "src/a", "user")
    kept = Path(sandbox.notes[0].split("'")[-2])
    same((sh("cat src/a", repo), kept.read_text()), ("agent", "user"))
