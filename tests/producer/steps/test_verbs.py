import json
from hashlib import sha256

import pytest

from owp_verify.producer.orders import DocumentDraft, QuotaDraft
from tests.support.recording import FILES, new_job, write


@pytest.fixture
def verbs(run_bundle):
    return lambda made: (
        lambda *words, **more: run_bundle(*words, cwd=made.repo, env=made.env, **more)
    )


def test_paths_are_resolved_before_they_are_judged(tmp_path, verbs):
    run = verbs(made := new_job(tmp_path))
    (made.repo / "src/link").symlink_to("../docs")
    for path in ("src/../README.md", "src/link/guide.md", tmp_path / "elsewhere"):
        denied = run("ask", "edit", "--write", path)
        assert denied.returncode == 4 and "CAPABILITY_DENIED" in denied.stderr
    call = run("ask", "edit", "--write", made.repo / "src/app.py").stdout.strip()
    assert f"No outcome  receipt {call}: edit" in run("status").stdout
    assert "--reason" in run("outcome", call, "--status", "failed").stderr
    assert run("outcome", call, "--result", "-", "--evidence", "README.md").returncode == 0
    assert run("outcome", call).returncode == 2
    assert json.loads(run("status", "--json").stdout)["calls_without_outcome"] == 0
    report = made.verify()
    assert (report.verdict, report.history.denied) == ("VERIFIED", 3)


def test_grants_shrink_and_fall_with_their_parent(tmp_path, verbs):
    quotas = [QuotaDraft("calls", 5)]
    run = verbs(made := new_job(tmp_path, parties=["developer-2"], quotas=quotas, level="signed"))
    child = ["delegate", "developer-2", "--grant", "child", "--parent", "developer"]
    assert run(*child, "--write", "docs").returncode == 4
    assert run(*child, "--write", "src/a/", "--quota", "calls=1").returncode == 0
    assert [run("ask", "x", "--grant", "child").returncode for _ in range(2)] == [0, 4]
    left = {
        g["id"]: g["remaining"]["calls"]
        for g in json.loads(run("status", "--json").stdout)["grants"]
    }
    assert left == {"root": 0, "developer": 2, "developer-2": 2, "child": 0}
    assert run("revoke", "developer").returncode == 0
    assert "revoked" in run("ask", "x", "--grant", "child").stderr
    report = made.verify()
    assert (report.verdict, report.history.level) == ("VERIFIED", "signed")


@pytest.mark.parametrize("record_content", [False, True])
def test_an_approval_shows_the_call_and_holds_once(tmp_path, verbs, record_content):
    run = verbs(made := new_job(tmp_path, approval_tools=["deploy"], record_content=record_content))
    ask = ["ask", "deploy", "--arguments", '{"to": "staging"}']
    call = run(*ask).stdout.strip()
    assert f"owp-bundle approve {call}" in run("status").stdout
    unconfirmed = run("approve", call)
    assert unconfirmed.returncode == 2 and ("staging" in unconfirmed.stderr) == record_content
    assert run("approve", call, "--yes", "--arguments", '{"to": "live"}').returncode == 2
    assert "staging" in run("approve", call, "--yes", *ask[2:]).stderr
    assert [run(*ask).returncode for _ in range(2)] == [0, 4]
    assert made.verify().verdict == "VERIFIED"


@pytest.mark.parametrize("record_content", [False, True])
def test_an_approval_holds_for_no_other_path_or_hidden_value(tmp_path, record_content):
    made = new_job(tmp_path, approval_tools=["run"], record_content=record_content)
    with made.open() as job:

        def ask(hidden="hunter" + "22", path="src/a"):
            return job.ask("run", f"login --password='{hidden}'", writes=[path])

        job.approve(made.signer("maintainer"), ask().sequence)
        assert not ask(path="src/b")
        assert not ask(hidden="another" + "22")
        assert ask()
    assert made.verify().verdict == "VERIFIED"


def test_documents_are_held_to_the_work_order(tmp_path, verbs):
    pinned = DocumentDraft("docs/*", sha256=sha256(FILES["docs/guide.md"].encode()).hexdigest())
    recent = DocumentDraft("wiki/*", max_age_seconds=60)
    run = verbs(made := new_job(tmp_path, documents=[pinned, recent]))
    write(tmp_path, {"page": "Other"})
    assert run("read", "docs/guide.md", "--keep").returncode == 0
    assert "pinned" in run("read", "../page", "--name", "docs/guide.md").stderr
    assert "read roots" in run("read", "../page").stderr
    assert run("read", "../page", "--name", "wiki/a").returncode == 0
    assert run("read", "../page", "--name", "wiki/a", "--observed-at", "2020-01-01").returncode == 4
    assert made.verify().verdict == "VERIFIED"


def test_a_party_whose_key_is_elsewhere_is_pointed_to_the_draft(tmp_path, verbs):
    run = verbs(made := new_job(tmp_path))
    for verb, party in (("check", "verifier"), ("accept", "acceptor")):
        (made.keys / f"{party}.key").unlink()
        refused = run(verb)
        assert refused.returncode == 2 and "`owp-bundle draft`" in refused.stderr


def test_a_grant_that_gets_no_quota_says_so(tmp_path, verbs):
    run = verbs(new_job(tmp_path, quotas=[QuotaDraft("calls", 5)]))
    assert "no calls quota" in run("delegate", "developer", "--grant", "empty").stderr
    assert not run("delegate", "developer", "--grant", "full", "--parent", "developer").stderr


def test_the_file_that_is_no_bundle_is_named(tmp_path, verbs):
    run = verbs(new_job(tmp_path))
    assert "README.md: is no bundle" in run("show", "README.md").stderr
