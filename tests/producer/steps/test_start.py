"""Rounds, orders that are signed elsewhere, and keys that exist only in memory."""

import os
import shutil
import subprocess

import pytest

import owp_verify
from bundle_format.signatures.signing import Signer
from bundle_format.values import to_base64url
from owp_verify import UsageError
from owp_verify.producer import recording
from owp_verify.producer.orders import OrderDraft, PartyDraft
from owp_verify.trust.keys import ROLES
from tests.support.recording import FILES, Recording, commit, git, new_job, new_repository, write


def order(made, run_bundle, *options):
    file = made.keys.parent / "order.toml"
    words = ["--objective", "Fix", "--check", "true", "-o", file, "--force", *options]
    done = run_bundle("order", made.repo, "--keys", made.keys, *words)
    assert done.returncode == 0, done.stderr
    return file


@pytest.mark.parametrize("kind", ["git", "plain"])
def test_a_later_round_overrides_a_breach_and_delivers_the_whole_change(tmp_path, run_bundle, kind):
    new_repository(tmp_path / "repo") if kind == "git" else write(tmp_path / "repo", FILES)
    save = commit if kind == "git" else write
    first = new_job(tmp_path)
    save(first.repo, {"src/app.py": "2", "README.md": "outside the roots"})
    earlier, second = first.finish(anyway=True), Recording(first.repo, first.keys, tmp_path / "two")
    file = order(first, run_bundle, "--write", "docs")
    started = run_bundle("start", file, "--after", earlier, *second.options)
    assert "change-outside-roots" in started.stdout, started.stderr
    save(first.repo, {"docs/guide.md": "Better"})
    report = second.verify(candidate=first.repo, replay=True)
    assert report.verdict == "VERIFIED"
    assert report.candidate.changed_paths == ["README.md", "docs/guide.md", "src/app.py"]
    assert [one.changed_paths for one in report.rounds][1] == ["docs/guide.md"]
    assert [finding.code for finding in report.rounds[0].overridden] == ["change-outside-roots"]

    recording.make_keys(strangers := tmp_path / "strangers")
    draft = recording.draft_order(first.repo, strangers, "Adopt")
    with pytest.raises(UsageError, match="no round can follow"):
        recording.start_job(draft, tmp_path / "three", strangers, after=earlier)


def test_rounds_from_signers_in_memory_follow_a_cut_off_and_a_rebase(tmp_path):
    repo, bundle = new_repository(tmp_path / "repo"), tmp_path / "job.owp.tar"
    person = Signer(os.urandom(32))
    trust = {"keys": [to_base64url(person.public_key)]}

    def start(name, **options):
        keys = {role: Signer(os.urandom(32)) for role in ROLES} | {"maintainer": person}
        parties = [PartyDraft(role, to_base64url(key.public_key)) for role, key in keys.items()]
        members = {"deadline": "2099-01-01", "write_roots": ["src"], "parties": parties}
        draft = OrderDraft(objective="Fix", workspace=str(repo), base="HEAD", **members)
        signers = person, keys["manager"], keys["sidecar"]
        options = recording.RoundOptions(trust=trust, **options)
        return recording.start_round(draft, tmp_path / name, *signers, options)

    git(repo, "switch", "-c", "work")
    with start("one", fork="main", target="main", confinement="unconfined") as job:
        commit(repo, {"src/app.py": "2"})
        recording.write_bundle(job.bundle(), bundle)
    git(repo, "switch", "main")
    news = commit(repo, {"NEWS": "From the target"})
    git(repo, "switch", "work")
    with start("two", earlier=bundle, confinement="landlock", client="codex") as job:
        assert job.order.previous.overrides == ["history-open"]
        git(repo, "rebase", "main")
        commit(repo, {"src/more.py": ""})
        facts = recording.RoundFacts(fork="main", recorded=True, model="a model")
        closing = recording.close_job(job, facts=facts)
        assert job.state.closing.fork.commit == news
        recording.write_bundle(job.bundle(), last := tmp_path / "last.owp.tar")
    assert (closing.changed_paths, closing.own_paths) == (
        ["src/app.py", "src/more.py"],
        ["src/more.py"],
    )
    report = owp_verify.verify(last, **trust, require=["authorized"], candidate=repo)
    assert report.verdict == "VERIFIED"
    assert [(one.confinement, one.recorded, one.client, one.model) for one in report.rounds] == [
        (None, False, None, None),
        ("landlock", True, "codex", "a model"),
    ]


def test_an_order_is_signed_with_an_ssh_key_and_started_elsewhere(
    tmp_path, run_bundle, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    here = Recording(new_repository(tmp_path / "repo"), tmp_path / "keys", tmp_path / "unused")
    subprocess.run(["ssh-keygen", "-qt", "ecdsa", "-N", "", "-f", tmp_path / "id"], check=True)
    recording.adopt_key(here.keys, "maintainer", tmp_path / "id")
    recording.make_keys(here.keys)
    recording.make_keys(here.keys, ["acceptor-2"])
    file = order(here, run_bundle, "--acceptances", "2", "--read", tmp_path / "notes")
    signed = tmp_path / "signed.json"
    done = run_bundle("start", file, "--sign-only", "-o", signed, "--keys", here.keys)
    assert done.returncode == 0, done.stderr
    assert '"~/notes"' in file.read_text() and str(tmp_path) not in signed.read_text()

    there = Recording(tmp_path / "clone", here.keys, tmp_path / "job")
    (here.keys / "maintainer.key").unlink()
    write(tmp_path, {"forged.json": signed.read_text().replace("Fix", "Fax")})
    other = new_repository(tmp_path / "other", {"a": ""})
    git(tmp_path, "clone", here.repo, there.repo)
    shutil.rmtree(here.repo)
    recording.make_keys(strangers := tmp_path / "strangers")
    for given, workspace, keys, cause in [
        (tmp_path / "forged.json", there.repo, there.keys, "signature"),
        (signed, other, there.keys, "lacks the commit"),
        (signed, there.repo, strangers, "no Maintainer"),
    ]:
        with pytest.raises(UsageError, match=cause):
            recording.start_signed(given, workspace, there.job, keys)
    assert run_bundle("start", signed, "--workspace", there.repo, *there.options).returncode == 0
    with there.open() as job:
        assert job.ask("read", reads=[str(tmp_path / "notes/a")])
    commit(there.repo, {"src/app.py": "2"})
    assert there.verify().verdict == "UNKNOWN"
    with there.open() as job:
        recording.accept_job(job, there.signer("acceptor-2"))
        recording.write_bundle(job.bundle(), bundle := tmp_path / "both.owp.tar")
    report = there.verify(bundle, candidate=there.repo)
    assert report.verdict == "VERIFIED" and report.rounds[0].recorded
