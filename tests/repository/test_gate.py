"""action.yml's own script, run as GitHub would run it, against real repositories."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from fixtures.builder import repository, shapes
from fixtures.builder.job import Job
from fixtures.builder.open_job import BASE, CANDIDATE, OpenJob, tree_manifest
from fixtures.builder.signing import Key, sha
from tests.support import recording as real
from tests.support.doc_commands import ROOT, blocks, run_page

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
TRUST = {
    ".github/owp/trust.toml": b'[[keys]]\nrole = "maintainer"\nkey = "maintainer.pub"\n',
    ".github/owp/maintainer.pub": OpenJob().keys["maintainer"].text.encode(),
}
MAIN, WORK = BASE | TRUST, CANDIDATE | TRUST
BUNDLE = ".owp/fix.owp.tar"
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.invalid" for who in ("AUTHOR", "COMMITTER")},
}


class Outcome(NamedTuple):
    status: int
    outputs: dict
    summary: str
    log: str


class Forge:
    """An origin whose pull request 7 comes from a fork, and a runner that clones it."""

    def __init__(self, folder):
        self.folder, self.origin = folder, folder / "origin"
        self.origin.mkdir()
        self.git("init", "-q", "-b", "scratch")
        self.base = self.commit(MAIN, ref="refs/heads/main")
        self.runs = 0

    def git(self, *arguments, cwd=None):
        options = {"cwd": cwd or self.origin, "env": os.environ | GIT, "text": True}
        return subprocess.check_output(["git", *arguments], **options).strip()

    def commit(self, files, *parents, ref="refs/pull/7/head"):
        self.git("rm", "-rfq", "--ignore-unmatch", ".")
        for path, content in files.items():
            (self.origin / path).parent.mkdir(parents=True, exist_ok=True)
            (self.origin / path).write_bytes(content)
            (self.origin / path).chmod(int(repository.mode_of(content)[-3:], 8))
        self.git("add", "-A")
        options = [word for parent in parents for word in ("-p", parent)]
        made = self.git("commit-tree", self.git("write-tree"), "-m", "change", *options)
        self.git("update-ref", ref, made)
        return made

    def bundle(self, files=WORK, base=MAIN, commit=None, finish=OpenJob.finish):
        tree = tree_manifest(base)
        job = OpenJob(base={"tree": sha(tree), "commit": commit or self.base})
        job.base_tree = tree
        finish(job.start().deliver(files))
        return job.bundle([part for part in job.parts() if part.role != "file"])

    def pull_request(self, files, event="pull_request", into="main", **inputs):
        head = self.commit(files, inputs.pop("parent", self.base))
        payload = {"pull_request": {"head": {"sha": head}, "base": {"ref": into}}}
        checked_out = head if event == "pull_request" else self.git("rev-parse", "main")
        return self.run(event, payload, checked_out, **inputs)

    def run(self, event, payload, commit, **inputs):
        self.runs += 1
        temp, workspace = self.folder / f"temp{self.runs}", self.folder / f"work{self.runs}"
        self.git("init", "-q", workspace)
        self.git("remote", "add", "origin", self.origin.as_uri(), cwd=workspace)
        self.git("fetch", "-q", "--depth=1", "origin", commit, cwd=workspace)
        self.git("checkout", "-q", commit, cwd=workspace)
        # In the place of the step that installs the project.
        (python := temp / "owp-verify/bin/python").parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
        files = {name: temp / name for name in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
        for path in files.values():
            path.touch()
        usual = {"ref": "refs/heads/main", "repository": {"default_branch": "main"}}
        files["EVENT_PATH"].write_text(json.dumps(usual | payload))
        github = files | {"WORKSPACE": workspace, "EVENT_NAME": event, "SHA": commit}
        environment = os.environ | GIT | {f"GITHUB_{k}": str(v) for k, v in github.items()}
        for variable, expression in STEPS["gate"]["env"].items():
            name = expression.removeprefix("${{ inputs.").removesuffix(" }}")
            environment[variable] = str(inputs.pop(name, ACTION["inputs"][name]["default"]))
        assert not inputs
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS["gate"]["run"]],
            cwd=workspace,  # worse than the action's own choice
            env=environment | {"RUNNER_TEMP": str(temp)},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        outputs = dict(line.split("=") for line in files["OUTPUT"].read_text().splitlines())
        summary = files["STEP_SUMMARY"].read_text()
        return Outcome(done.returncode, outputs, summary, done.stdout + done.stderr)


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path)


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target"])
def test_committed_bundle_passes_for_its_own_code_only(event, forge, tmp_path):
    files = WORK | {BUNDLE: forge.bundle()}
    reports = f"html={tmp_path / 'gate.html'}\n\nsarif={tmp_path / 'gate.sarif'}\n"
    outcome = forge.pull_request(files, event, reports=reports)
    assert (outcome.status, outcome.outputs["verdict"]) == (0, "VERIFIED")
    assert outcome.outputs.keys() == ACTION["outputs"].keys()
    assert outcome.summary.startswith(f"## VERIFIED: `{BUNDLE}`")
    assert outcome.outputs["bundle-id"] in outcome.summary
    assert "owp-bundle gate .owp" in (tmp_path / "gate.html").read_text()
    assert BUNDLE in (tmp_path / "gate.sarif").read_text()

    stale = forge.pull_request(files | {"src/app.py": b"answer = 43\n"}, event)
    assert (stale.status, stale.outputs["verdict"]) == (4, "REFUTED")
    assert "src/app.py (content)" in stale.summary


def test_bundle_of_a_merged_change_approves_nothing(forge):
    merged = WORK | {BUNDLE: forge.bundle()}
    tip = forge.commit(merged, forge.base, ref="refs/heads/main")
    next_change = merged | {"src/more.py": b""}
    assert forge.pull_request(next_change, parent=tip).outputs == {
        "verdict": "UNKNOWN",
        "bundle-id": "",
    }
    assert forge.pull_request(next_change, "pull_request_target", parent=tip, bundle=BUNDLE)[0] == 4
    replaced = next_change | {BUNDLE: forge.bundle(next_change, merged, tip)}
    assert forge.pull_request(replaced, parent=tip, bundle=BUNDLE).status == 0


def test_first_mistakes_say_what_to_do(forge):
    forgotten = forge.pull_request(WORK)
    assert forgotten.status == 3 and "owp-bundle accept -o" in forgotten.log
    outside = forge.pull_request(WORK, trust="../trust.toml")
    assert outside.status == 2 and "absolute path" in outside.log


def test_old_bundle_cannot_roll_the_branch_back(forge):
    done = forge.commit(WORK, forge.base, ref="refs/heads/main")
    fixed = forge.commit(WORK | {"src/fix.py": b""}, done, ref="refs/heads/main")
    outcome = forge.pull_request(WORK | {BUNDLE: forge.bundle()}, parent=fixed)
    assert outcome.status == 4 and "commit-mismatch" in outcome.summary
    assert "was ordered from a commit that lacks" in outcome.summary


def test_unfinished_work_fails_with_3(forge):
    files = WORK | {BUNDLE: forge.bundle(finish=lambda job: job.check().close())}
    assert forge.pull_request(files)[:1] == (3,)
    assert forge.pull_request(files, require="authorized, tested").status == 0


def test_trust_comes_from_the_default_branch_alone(forge):
    others = MAIN | {".github/owp/maintainer.pub": Key("someone else").text.encode()}
    tip = forge.commit(others, ref="refs/heads/main")
    own = forge.commit(MAIN, tip, ref="refs/heads/mine")
    files = WORK | {BUNDLE: forge.bundle(commit=own)}
    outcome = forge.pull_request(files, into="mine", parent=own)
    assert outcome.status == 3 and "key-untrusted" in outcome.summary
    for inputs in [
        {"keys": ".github/owp/maintainer.pub"},
        {"keys": "maintainer=.github/owp/maintainer.pub"},
        {"trust": forge.folder / "work4/.github/owp/trust.toml"},
    ]:
        outcome = forge.pull_request(files, parent=own, **inputs)
        assert outcome.status == 2 and "can rewrite" in outcome.log
    key = OpenJob().keys["maintainer"].id
    assert forge.pull_request(files, into="mine", parent=own, keys=key).status == 0


def test_nothing_in_the_change_runs_or_hides(forge, tmp_path):
    marker = tmp_path / "ran"
    planted = dict.fromkeys(
        ["sitecustomize.py", "json.py", "owp_verify/__init__.py"],
        f"open({str(marker)!r}, 'w')".encode(),
    )
    hiding = {".gitattributes": b"* export-ignore\n"}
    outcome = forge.pull_request(WORK | planted | hiding | {BUNDLE: forge.bundle()})
    assert outcome.status == 4 and "json.py" in outcome.summary and not marker.exists()
    assert forge.pull_request(WORK | {BUNDLE: forge.bundle(), ".owp/extra": b""}).status == 3
    assert forge.pull_request(WORK | {".owp/conftest.py": forge.bundle()}).status == 3
    assert forge.pull_request(WORK, bundle=f"$(touch {marker})").status == 3
    assert not marker.exists()


def test_bundle_from_an_artifact_on_a_push(forge, tmp_path):
    (artifact := tmp_path / "job.owp.tar").write_bytes(forge.bundle())
    first = forge.commit(MAIN | {"src/draft.py": b""}, forge.base)
    pushed = forge.commit(WORK, first, ref="refs/heads/main")
    assert forge.run("push", {"before": forge.base}, pushed, bundle=artifact).status == 0
    assert forge.run("push", {"before": "0" * 40}, first, bundle=artifact).status == 4
    assert forge.run("issue_comment", {}, pushed, bundle=artifact).status == 2


def test_when_the_target_has_moved_on(forge):
    files = WORK | {BUNDLE: forge.bundle()}
    assert forge.pull_request(files, compare="merge").status == 0
    forge.commit(MAIN | {"NEWS": b"other work\n"}, forge.base, ref="refs/heads/main")
    outcome = forge.pull_request(files)
    assert outcome.status == 0 and "the target branch has moved on" in outcome.summary
    outcome = forge.pull_request(files, compare="merge")
    assert outcome.status == 4 and "NEWS" in outcome.summary


@pytest.mark.parametrize(("extra", "status"), [({}, 0), ({"src/smuggled.py": b""}, 4)])
def test_merge_queue(extra, status, forge):
    files = WORK | {BUNDLE: forge.bundle()}
    forge.commit(files, forge.base)
    other = {"NEWS": b"other work\n", ".owp/other.owp.tar": b"its bundle"}
    ahead = forge.commit(MAIN | other, forge.base, ref="refs/heads/ahead")
    branch = f"refs/heads/gh-readonly-queue/main/pr-7-{ahead}"
    squashed = forge.commit(files | other | extra, ahead, ref=branch)
    group = {"head_sha": squashed, "head_ref": branch, "base_sha": ahead}
    assert forge.run("merge_group", {"merge_group": group}, squashed).status == status


def test_inputs_reach_the_shell_only_through_the_environment():
    for step in STEPS.values():
        assert "${{" not in step.get("run", "")
    assert len(STEPS["gate"]["env"]) == len(ACTION["inputs"])


def test_actionlint_passes_the_action_and_the_guides_workflow(tmp_path):
    program = shutil.which("actionlint") or pytest.skip("actionlint is not on PATH")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    guide = blocks("docs/ci-gate.md", "yaml")[0]
    (workflows / "guide.yml").write_text(guide.replace("OWNER/owp-verify@COMMIT", "./"))
    # actionlint reads an action's interface but not its steps, so they go into a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    done = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_guide(tmp_path):
    *_, passed, stale = run_page("docs/ci-gate.md", tmp_path, GIT)
    assert "VERIFIED  .owp/" in passed and "candidate-mismatch" in stale


@pytest.mark.parametrize(("extra", "status"), [({}, 0), ({"src/app.py": b""}, 4)])
def test_guides_gitlab_job(extra, status, forge, tmp_path):
    job = yaml.safe_load(blocks("docs/ci-gate.md", "yaml")[1])["owp-gate"]
    head = forge.commit(WORK | extra | {BUNDLE: forge.bundle()}, forge.base)
    forge.git("clone", "-q", "-b", "main", forge.origin, clone := tmp_path / "clone")
    forge.git("fetch", "-q", "origin", head, cwd=clone)
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CI_DEFAULT_BRANCH": "main",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": "",
        "CI_COMMIT_SHA": head,
    }
    script = "\n".join(job["script"])
    done = subprocess.run(["bash", "-ec", script], cwd=clone, env=os.environ | variables)
    assert done.returncode == status
    assert (clone / job["artifacts"]["reports"]["junit"]).read_text().startswith("<?xml")


def test_a_push_cannot_bring_its_own_trust(forge, tmp_path):
    others = MAIN | {".github/owp/maintainer.pub": Key("someone else").text.encode()}
    before = forge.commit(others, ref="refs/heads/main")
    own = forge.commit(MAIN, before)
    pushed = forge.commit(WORK | {BUNDLE: forge.bundle(commit=own)}, own, ref="refs/heads/main")
    outcome = forge.run("push", {"before": before}, pushed)
    assert outcome.status == 4 and "key-untrusted" in outcome.summary
    assert "also touches .github/owp/maintainer.pub" in outcome.summary
    assert forge.run("push", {"before": own}, pushed).status == 0


@pytest.fixture
def gate(forge, run_bundle):
    """Runs the command in the origin, whose working tree has the files of its latest commit."""
    trust = ["--trust", ".github/owp/trust.toml"]
    return lambda *words: run_bundle("gate", *trust, *words, cwd=forge.origin)


def test_a_tag_cannot_stand_in_for_the_trusted_branch(forge, gate):
    head = forge.commit(WORK | {BUNDLE: forge.bundle()}, forge.base, ref="refs/tags/main")
    done = gate("--head", head, "--target", "main")
    assert done.returncode == 2 and "ambiguous" in done.stderr
    assert gate("--head", head, "--target", "refs/heads/main").returncode == 0


def test_no_report_is_written_through_a_link_of_the_change(forge, gate, tmp_path):
    head = forge.commit(WORK | {BUNDLE: forge.bundle()}, forge.base)
    (precious := tmp_path / "precious").write_text("kept")
    (forge.origin / "owp.xml").symlink_to(precious)
    (forge.origin / "reports").symlink_to(tmp_path)
    for report in ("owp.xml", "reports/precious"):
        done = gate("--head", head, "--target", "main", "--also", f"junit={report}")
        assert (done.returncode, precious.read_text()) == (2, "kept")


def test_the_attributes_of_the_change_do_not_settle_a_conflict(forge, gate):
    forge.commit(MAIN | {"src/app.py": b"other\n"}, forge.base, ref="refs/heads/main")
    head = forge.commit(WORK | {".gitattributes": b"* merge=union\n"}, forge.base)
    done = gate("--head", head, "--target", "main", "--merged")
    assert done.returncode == 2 and "conflicts" in done.stderr


@pytest.mark.parametrize(
    ("names", "depth", "problem"),
    [
        (["a", "a"], 1, "invalid or repeated"),
        ([".."], 1, "invalid or repeated"),
        ([".git"], 1, "invalid name"),
        (["a/b"], 1, "malformed"),
        ([letter * 5000 for letter in "ab"], 40, "past the limit"),
    ],
)
def test_a_tree_that_git_would_not_write_is_refused(names, depth, problem, forge, gate, tmp_path):
    tree = forge.git("rev-parse", "main^{tree}")
    for _ in range(depth):
        rows = [b"40000 %b\0%b" % (name.encode(), bytes.fromhex(tree)) for name in names]
        (tmp_path / "tree").write_bytes(b"".join(rows))
        tree = forge.git("hash-object", "-w", "--literally", "-t", "tree", tmp_path / "tree")
    head = forge.git("commit-tree", tree, "-m", "change", "-p", forge.base)
    done = gate("--head", head, "--target", "main")
    assert done.returncode == 2 and problem in done.stderr


def status_and_summary(gate, head, *options):
    done = gate("--head", head, "--target", "refs/heads/main", *options)
    return done.returncode, " ".join(done.stdout.split())


@pytest.mark.parametrize("options", [[], ["--merged"]])
@pytest.mark.parametrize("early", [{"setup.py": b"1"}, {"src/app.py": b"1"}])
def test_a_commit_from_before_the_order_does_not_ride_along(early, options, forge, gate):
    base = forge.commit(MAIN | early, forge.base)
    files = MAIN | early | WORK
    head = forge.commit(files | {BUNDLE: forge.bundle(files, MAIN | early, base)}, base)
    status, summary = status_and_summary(gate, head, *options)
    assert status == 4 and f"also touches {min(early)}," in summary


def test_an_old_bundle_on_an_older_fork_restores_nothing(forge, gate):
    keys = {"more-keys": b"1"}
    added = forge.commit(MAIN | keys, forge.base)
    files = WORK | keys | {BUNDLE: forge.bundle(WORK | keys, MAIN | keys, added)}
    forge.commit(WORK, forge.commit(WORK | keys, added), ref="refs/heads/main")
    status, summary = status_and_summary(gate, forge.commit(files, forge.base))
    assert status == 4 and "also touches more-keys," in summary


def test_the_old_base_plus_the_change_cannot_undo_a_later_fix(forge, gate, tmp_path):
    fixed = forge.commit(MAIN | {"fix": b"1"}, forge.base, ref="refs/heads/main")
    head = forge.commit(WORK, fixed)  # the old base plus the change, on top of the fix
    tree = tree_manifest(MAIN)
    job = OpenJob(base={"tree": sha(tree), "commit": forge.base})
    job.base_tree = tree
    job.start().deliver(WORK).finish()
    (bundle := tmp_path / "job.owp.tar").write_bytes(job.bundle())
    status, summary = status_and_summary(gate, head, bundle)
    assert status == 4 and "also touches fix," in summary


def test_a_bundle_of_version_2_covers_its_own_change_only(tmp_path, run_bundle):
    def gate(bundle, head):
        options = ["--head", head, "--target", "refs/heads/main", "--trust", made.trust]
        done = run_bundle("gate", bundle, *options, cwd=repo)
        return done.returncode, " ".join(done.stdout.split())

    made = real.new_job(tmp_path)
    repo, old_base = made.repo, real.git(made.repo, "rev-parse", "HEAD")
    fix = real.commit(repo, {"docs/fix.md": "A later fix"})
    real.git(repo, "switch", "-c", "work")
    (repo / "docs/fix.md").unlink()
    undoing = real.commit(repo, {"src/app.py": "2"})  # the old base plus the change, on the fix
    bundle = made.finish()
    assert made.verify(bundle, commit=undoing).verdict == "VERIFIED"
    status, summary = gate(bundle, undoing)
    assert status == 4 and "also touches docs/fix.md," in summary

    honest = real.git(repo, "commit-tree", "HEAD^{tree}", "-p", old_base, "-m", "Change")
    assert gate(bundle, honest)[0] == 0
    real.git(repo, "reset", "--hard", honest)
    status, summary = gate(bundle, real.commit(repo, {"src/app.py": "3", "docs/more": ""}))
    assert status == 4 and "src/app.py (content)" in summary and "docs/more (only in" in summary
    assert real.git(repo, "rev-parse", "main") == fix


def test_every_merge_base_counts(forge, gate):
    fix = forge.commit(MAIN | {"fix": b"1"}, forge.base)
    news = forge.commit(MAIN | {"NEWS": b"1"}, forge.base)
    forge.commit(MAIN | {"fix": b"1", "NEWS": b"1"}, news, fix, ref="refs/heads/main")
    for base, extra, other in ((news, {"NEWS": b"1"}, fix), (fix, {"fix": b"1"}, news)):
        files = WORK | extra | {BUNDLE: forge.bundle(WORK | extra, MAIN | extra, base)}
        assert status_and_summary(gate, forge.commit(files, base))[0] == 0
        assert status_and_summary(gate, forge.commit(files, base, other))[0] == 4


def test_a_commit_that_is_merged_already_says_so(forge, gate):
    head = forge.commit(WORK | {BUNDLE: forge.bundle()}, forge.base, ref="refs/heads/main")
    status, summary = status_and_summary(gate, head)
    assert status == 0 and "holds it already" in summary


@pytest.mark.parametrize(("branch", "status"), [("main", 0), ("own", 4)])
def test_protocol_0_1_is_held_to_its_base_commit(branch, status, forge, run_bundle, tmp_path):
    start = forge.commit({"older": b""}, ref="refs/heads/main")
    base = forge.commit(repository.SOURCE, start, ref=f"refs/heads/{branch}")
    job = Job({"order": {"source_commit": base}, "patch.result": {"parent_commit": base}})
    (bundle := tmp_path / "job.owp.tar").write_bytes(shapes.bundle(job.accepted()))
    options = ["--head", forge.commit(repository.FIXED, base), "--target", "main"]
    done = run_bundle(
        "gate", bundle, *options, "--key", job.keys["maintainer"].id, cwd=forge.origin
    )
    assert (done.returncode, "also touches" in done.stdout) == (status, bool(status)), done.stdout


def test_a_file_that_git_converts_passes_while_it_is_unchanged(tmp_path):
    page = (ROOT / "docs/ci-gate.md").read_text()
    converted = "echo '*.bat text eol=crlf' > .gitattributes; printf 'a\\r\\n' > a.bat; git add ."
    (tmp_path / "page.md").write_text(page.replace("git add . ", f"{converted} ", 1))
    (tmp_path / "work").mkdir()
    *_, passed, _ = run_page(tmp_path / "page.md", tmp_path / "work", GIT)
    assert (tmp_path / "work/shop/a.bat").exists() and "VERIFIED  .owp/" in passed


def test_a_push_to_another_branch_gets_no_older_trust(forge):
    files = WORK | {".github/owp/README": b"1"}
    ordered = forge.commit(MAIN | {".github/owp/README": b"1"}, forge.base)
    bundle = forge.bundle(files, MAIN | {".github/owp/README": b"1"}, ordered)
    pushed = forge.commit(files | {BUNDLE: bundle}, ordered)
    others = {".github/owp/maintainer.pub": Key("someone else").text.encode()}
    forge.commit(files | others, pushed, ref="refs/heads/main")
    outcome = forge.run("push", {"before": forge.base, "ref": "refs/heads/side"}, pushed)
    assert "key-untrusted" in outcome.summary
