"""Validly signed histories in which one party cheats, and their honest twins."""

import json

import pytest

from fixtures.builder.open_job import CANDIDATE, CHECK, CONTROL, DEADLINE, OpenJob, moment, origin
from fixtures.builder.signing import canonical
from tests.support.rule_tables import found, judge_open, started

NO_QUOTA = [{"name": "edits", "limit": 0, "tools": ["Edit"]}]


def actors(job, report):
    names = {key.id: name for name, key in job.keys.items()}
    return {names[finding.actor] for finding in report.findings if finding.actor}


def delivering(path, **terms):
    return OpenJob(**terms).deliver(CANDIDATE | {path: b"x"}).start()


def granted_only(roots):
    job = OpenJob(write_roots=["."]).deliver(CANDIDATE | {"ci/run": b"x"}).add("start")
    return job.delegate(claim={"write_roots": roots})


def using(*tools):
    return {"tools": list(tools), "reads": [], "writes": []}


def logged(job, at, tool="Read", **members):
    return job.call(tool, level="imported", claim={"origin": origin(logged_at=at)}, **members)


def controlled(*exit_codes):
    job = started(checks=[CHECK | {"control": CONTROL}])
    for code in exit_codes:
        job.check(code, control=True)
    return job


def two_logged_calls_each_with_its_approval():
    job = started(level="imported").approve().wait(5000).approve()
    return logged(logged(job, 20, "Deploy", causes=[3]), 5010, "Deploy", causes=[4]).imported()


STORIES = {
    "granted path": (lambda: granted_only(["src", "ci"]), []),
    "path that no grant has": (lambda: granted_only(["src"]), ["change-outside-roots"]),
    "no grant at all": (lambda: OpenJob().add("start"), ["change-outside-roots"]),
    "only grant came too late": (
        lambda: OpenJob().add("start").wait(DEADLINE).delegate(denial="CAPABILITY_DENIED"),
        ["change-outside-roots"],
    ),
    **{
        f"delivers {path!r}": (lambda p=path: delivering(p, write_roots=["."]), codes)
        for codes, paths in [
            (["change-outside-roots"], ["a/.git/x", "GIT~1/x", ".git. /x", ".git:s", "a\\.Git\\x"]),
            (
                ["change-outside-roots"],
                ["a/.g\u200cit/x", "a/..\\..\\x", "a\\.. \\x", "\\x", "C:x"],
            ),
            ([], ["a/.github/x", "a/x.git/y", "git~10", "a\\b", "a/..x", "a/b:c", "a/.gitignore"]),
        ]
        for path in paths
    },
    "write into a nested git folder is denied": (
        lambda: started().call("Edit", writes=["src/.git/config"], denial="CAPABILITY_DENIED"),
        [],
    ),
    "read of a nested git folder is allowed": (lambda: started().call(reads=["a/.git/HEAD"]), []),
    "worker within its quota": (lambda: started().call().outcome(used=using("Edit", "Edit")), []),
    "worker without quota": (
        lambda: started(quotas=NO_QUOTA).call().outcome(used=using("Edit")),
        ["quota-exceeded"],
    ),
    "worker leaves no quota for a later call": (
        lambda: (
            started()
            .call()
            .outcome(used=using("Edit", "Edit"))
            .call("Edit", denial="QUOTA_EXHAUSTED")
        ),
        [],
    ),
    "failure, then a pass a second later": (lambda: started().check(1).wait(1), []),
    "failure and pass in one second": (lambda: started().check(1), ["check-failed"]),
    "pass dated in the future": (
        lambda: started().check(claim={"finished_at": moment(311)}).check(1, counts=False),
        ["check-invalid"],
    ),
    **{
        f"control exits {c}": (lambda c=c: controlled(c), ["check-not-run"])
        for c in (124, 126, 127)
    },
    "control fails, then cannot start": (lambda: controlled(1, 127), []),
    "log from before the revocation": (
        lambda: logged(started(level="imported").wait(99).revoke(), 108).imported(),
        [],
    ),
    "log from the second of the revocation": (
        lambda: logged(started(level="imported").wait(99).revoke(), 109).imported(),
        ["not-authorized"],
    ),
    "log from before an approval was replaced": (two_logged_calls_each_with_its_approval, []),
}


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    story, codes = STORIES[name]
    job = story()
    job = job.close().decide() if "future" in name else job.finish()
    assert found(judge_open(job)) == codes


@pytest.mark.parametrize(
    "story",
    [
        lambda: started().delegate(denial="CAPABILITY_DENIED"),
        lambda: started().call(claim={"grant": "none"}, denial="ROLE_DENIED"),
        lambda: started().revoke("none", denial="ROLE_DENIED"),
    ],
)
def test_sidecar_is_not_blamed_for_a_senseless_request_that_it_denied(story):
    report = judge_open(job := story().finish())
    assert (report.verdict, actors(job, report)) == ("REFUTED", set())


@pytest.mark.parametrize("has_own_files", [False, True])
def test_git_id_of_other_content_is_found_without_a_replay(has_own_files, tmp_path):
    job = OpenJob()
    manifest = json.loads(job.tree)
    manifest["files"][1][4] = "e" * 40
    job.tree, job.commit = canonical(manifest), None
    for path, content in CANDIDATE.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    report = judge_open(job.accepted(), candidate=tmp_path if has_own_files else None)
    assert (found(report), actors(job, report)) == (["replay-failed"], {"sidecar"})


def test_report_gives_the_command_the_attempts_and_the_reason():
    report = judge_open(started().check(1).wait(1).check(2).wait(1).finish())
    [check], [decision] = report.checks, report.decisions
    assert (check.command, check.attempts, check.failed_attempts) == (CHECK["command"], 3, 2)
    assert (check.passed, decision.decision, decision.reason) == (True, "accepted", "Reviewed.")
