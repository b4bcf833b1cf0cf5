"""`owp-bundle audit`, on real repositories. The rules that need no option are asked in process."""

import base64
import csv
import io
import json
import re
from hashlib import sha256
from html.parser import HTMLParser

import pytest

from bundle_format.writer import extended, piece, write_tar
from fixtures.builder.open_job import BASE, CANDIDATE, OpenJob, tree_manifest
from fixtures.builder.signing import sha
from owp_verify.producer.recording import make_keys
from owp_verify.repository import evidence_branch
from owp_verify.repository.evidence_branch import bundle_path
from owp_verify.repository.job_loading import JobLoader
from owp_verify.sources import open_bundle
from tests.support.made_up_team import (
    LISTED,
    PEOPLE,
    TRUST_FILE,
    MadeUpTeam,
    numbered,
    people_tables,
    trust_file,
)
from tests.support.recording import git

V, U, R, X = "VERIFIED", "UNKNOWN", "REFUTED", "EXEMPT"
HOSTILE = "=1+1;@x,-2 <img src=x> [a](http://b) | *c* \x1b[2J\u202e"


@pytest.fixture
def team(tmp_path):
    return MadeUpTeam(tmp_path)


@pytest.fixture(params=["short branch", "long branch"])
def either_length(request, monkeypatch):
    """The gate reads a long evidence branch in another way, so let three commits be long."""
    if request.param == "long branch":
        monkeypatch.setattr(evidence_branch, "_RECENT_COMMITS", 2)


@pytest.fixture
def audit(run_bundle):
    def audit(folder, *options, code, commits="start..main"):
        done = run_bundle("audit", commits, *options, cwd=folder)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return audit


@pytest.fixture
def rows(audit):
    def rows(folder, *options, **how):
        lines = audit(folder, "--format", "json", *options, **how).stdout.splitlines()
        return list(map(json.loads, lines))

    return rows


def column(rows, name):
    return [row[name] for row in rows]


def codes(change):
    return {finding.code for finding in change.findings}


def test_every_commit_is_counted_once_however_git_landed_it(team, rows):
    squashed = team.job({"src/a": numbered(_1="one")}, {"src/b": "b\n"})
    merged = team.job({"src/a": numbered(_10="ten")}, by="carol")
    rebased = team.job(
        {"src/a": numbered(_20="draft")}, {"docs/x": "x\n"}, {"src/a": numbered(_20="twenty")}
    )
    for job in (squashed, merged, rebased):
        team.accept(job)
    team.git("reset", "-q", "--hard")
    team.git("merge", "-q", "--squash", squashed.head)
    team.git("commit", "-qm", "Squash")
    team.git("merge", "-q", "--no-ff", "-m", "Merge", merged.head)
    team.git("cherry-pick", *rebased.commits)
    team.push({"docs/y": "y\n"})
    team.push({"docs/y": "z\n", "src/c": "c\n"})

    found = rows(team.repo, code=3)
    assert column(found, "verdict") == [V, V, V, X, U]
    assert [len(row["commits"]) for row in found] == [1, 1, 3, 1, 1]
    line = team.git("rev-list", "--first-parent", "--reverse", "start..main").split()
    assert [commit for row in found for commit in row["commits"]] == line
    assert column(found, "ordered_by") == [["alice"], ["carol"], ["alice"], [], []]
    assert column(found, "accepted_by") == [["bob"]] * 3 + [[], []]
    assert column(found[-1]["findings"], "code") == ["change-uncovered"]
    assert column(rows(team.repo, commits="main~2..main~1", code=0), "verdict") == [X]


def test_a_direct_push_and_its_revert_cannot_hide_in_a_series(team):
    job = team.job({"src/b": "b\n"}, {"src/c": "c\n"})
    team.accept(job)
    team.push({"src/b": "b\n"})
    planted = [team.push({"src/door": "open\n"}), team.push({"src/door": None})]
    team.push({"src/c": "c\n"})
    verdicts = {change.commits[0].id: change.verdict for change in team.audit()}
    assert len(verdicts) == 4 and [verdicts[commit] for commit in planted] == [U, U]


def test_an_uncovered_trust_file_is_in_doubt_until_it_is_restored(team):
    team.push({TRUST_FILE: trust_file([*LISTED, "mallory"], exempt=["lib"])})
    team.land({"src/b": "b\n"}, acceptor="mallory")
    team.push({"lib/x": "x\n"})
    team.land({TRUST_FILE: trust_file()})
    team.land({"src/c": "c\n"})
    changes = team.audit()
    assert [change.verdict for change in changes] == [U, U, U, U, V]
    assert [codes(change) for change in changes[1:4]] == [{"trust-in-doubt"}] * 3


def test_an_older_trust_file_is_not_sound_again(team):
    team.land({TRUST_FILE: trust_file(["alice", "carol"])})
    team.push({TRUST_FILE: trust_file()})
    team.land({"src/b": "b\n"}, acceptor="bob")
    assert team.verdicts() == [V, U, U]


def test_key_files_belong_to_the_trust_file(team):
    def key_of(name):
        return re.search(r'\["(.*)"\]', people_tables([name]))[1]

    by_file = trust_file().replace(key_of("bob"), "../../keys/bob.pub")
    team.land({TRUST_FILE: by_file, "keys/bob.pub": key_of("bob")})
    team.land({"src/b": "b\n"})
    team.push({"keys/bob.pub": key_of("mallory")})
    team.land({"src/c": "c\n"}, acceptor="mallory")
    assert team.verdicts() == [V, V, U, U]


def test_a_leavers_past_work_stands_and_later_work_does_not(team):
    team.land({"src/b": "b\n"}, by="bob", acceptor="alice")
    team.accept(before := team.job({"src/c": "c\n"}))
    team.land({TRUST_FILE: trust_file(left={"bob": team.evidence_tip})}, acceptor="carol")
    team.squash(before)
    team.land({"src/d": "d\n"}, acceptor="bob")
    team.land({"src/e": "e\n"}, by="bob", acceptor="alice")
    assert team.verdicts() == [V, V, V, U, U]


def test_an_acceptance_counts_before_landing_and_only_once(team):
    team.squash(late := team.job({"src/b": "b\n"}))
    team.accept(late)
    job = team.land({"src/c": "c\n"})
    team.land({"src/c": None})
    team.squash(job)
    team.land({"src/c": None})
    team.accept(job)
    team.squash(job)
    changes = team.audit()
    assert [change.verdict for change in changes] == [U, V, V, U, V, V]
    assert "after the change landed" in changes[0].findings[-1].message
    assert "is spent" in changes[3].findings[-1].message
    assert changes[0].accepted_by == changes[3].accepted_by == []


@pytest.mark.parametrize("path", [None, "by-hand.json"])
def test_a_withdrawal_counts_after_landing_and_after_its_file_is_deleted(team, either_length, path):
    job = team.job({"src/b": "b\n"})
    acceptance, before = team.accept(job), set(team.stored)
    team.withdraw(job, acceptance, path=path)
    team.store(dict.fromkeys(team.stored.keys() - before))
    assert team.gate(job.head) == R
    team.squash(job)
    (change,) = team.audit()
    assert (change.verdict, codes(change), change.accepted_by) == (R, {"withdrawn"}, [])


def test_an_objection_outlives_its_job(team, either_length):
    """The second job names bob's key as its Developer, so it cannot count his rejection itself."""
    team.reject(first := team.job({"src/b": "b\n"}))
    team.store({first.path: None})
    team.accept(second := team.job({"src/b": "b\n"}, developer=PEOPLE["bob"]), "carol")
    assert team.gate(second.head) == R


def test_the_name_of_a_part_cannot_keep_a_withdrawal_out(team, either_length):
    job = team.job({"src/b": "b\n"})
    acceptance = team.accept(job)
    withdrawal = team.withdraw(job, acceptance)
    team.withdraw(job, acceptance, by="mallory", path="decoy")
    decoy = piece("withdrawal", f"withdrawals/{withdrawal.digest}.json", team.stored["decoy"])
    with open_bundle(io.BytesIO(job.content)) as bundle:
        write_tar(extended(bundle, [decoy]), (tar := io.BytesIO()).write)
    team.store({job.path: None, bundle_path(job.change, job.order, tar.getvalue()): tar.getvalue()})
    assert team.gate(job.head) == R


def test_junk_strangers_and_deletions_change_no_verdict(team, either_length):
    job, own = team.job({"src/b": "b\n"}), team.job({"src/c": "c\n"}, by="mallory")
    team.accept(job)
    team.store(dict.fromkeys(team.stored.keys() - {job.path, own.path}))
    team.accept(own)
    team.reject(job, "mallory")
    cut_off = job.path.replace(sha256(job.content).hexdigest(), "f" * 64)
    team.store({"junk": b"\0" * 2_000_000, "changes/x.json": "{", cut_off: job.content[:1500]})
    assert (team.gate(job.head), team.gate(own.head)) == (V, U)
    team.store(dict.fromkeys(team.stored))
    assert team.gate(job.head) == V
    team.squash(job)
    team.squash(own)
    assert team.verdicts() == [V, U]


def test_an_auditor_can_pin_keys_a_policy_and_the_branch(team, audit, rows, save):
    team.land({"src/b": "b\n"})
    team.land({"src/c": "c\n"}, acceptor="carol")
    team.accept(other := team.job({"src/d": "d\n"}), target="release")
    team.squash(other)
    keys = save(people_tables(["alice", "bob"]), "keys.toml")
    pinned = rows(team.repo, "--trust", keys, "--target", "main", code=3)
    assert column(pinned, "verdict") == [V, U, U]
    policy = save(trust_file(["alice", "carol"]), "policy.toml")
    whole = rows(team.repo, "--trust", policy, commits="main", code=3)
    assert column(whole, "verdict") == [U, U, V, U]
    statement = json.loads(audit(team.repo, "--trust", keys, "--format=in-toto", code=3).stdout)
    digest = sha256(people_tables(["alice", "bob"]).encode()).hexdigest()
    assert statement["predicate"]["pinnedTrust"] == {"sha256": digest}
    assert "would overwrite" in audit(team.repo, "--trust", keys, "-o", keys, code=2).stderr


@pytest.mark.parametrize("policy", ["", '[policy]\nchecks = ["other"]\nunconfined = true\n'])
def test_a_committed_bundle_of_version_1_is_judged_as_the_gate_did(tmp_path, policy):
    key = OpenJob().keys["maintainer"].text
    trust = {TRUST_FILE: f'{policy}[[keys]]\nrole = "maintainer"\nname = "ann"\nkey = "{key}"\n'}
    base, work = (
        {path: text for path, text in files.items() if not text.startswith(b"#!")}
        | {TRUST_FILE: trust[TRUST_FILE].encode()}
        for files in (BASE, CANDIDATE)
    )
    team = MadeUpTeam(tmp_path, base | {"src/a": None})
    team.git("update-ref", "-d", "refs/heads/owp/evidence")
    job = OpenJob(base={"tree": sha(tree_manifest(base)), "commit": (start := team.tip)})
    job.base_tree = tree_manifest(base)
    job.start().deliver(work).finish()
    bundle = job.bundle([part for part in job.parts() if part.role != "file"])
    edits = dict.fromkeys(base) | work | {".owp/fix.owp.tar": bundle}
    team.push(edits)
    team.push({"src/direct": "1\n"})
    good, direct = team.audit()
    assert (good.verdict, good.ordered_by, direct.verdict) == (R if policy else V, ["ann"], U)
    assert ("policy-unmet" in codes(good)) == bool(policy)
    team.set_ref("heads/main", team.commit(edits | {"src/extra": "1\n"}, start))
    assert "candidate-mismatch" in codes(team.audit()[0])


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    team = MadeUpTeam(tmp_path_factory.mktemp("hostile"))
    team.accept(job := team.job({"src/b": "b\n"}, objective="+SUM(A1) <img src=y>"))
    team.squash(job, message=HOSTILE, author="@cmd")
    team.push({"=<img src=z>": "x\n"}, message=HOSTILE, author="-1")
    return team


def test_no_cell_of_the_spreadsheet_is_a_formula(hostile, audit, tmp_path):
    audit(hostile.repo, "-o", tmp_path / "audit.csv", code=3)
    text = (tmp_path / "audit.csv").read_text("utf-8-sig")
    table = list(csv.DictReader(io.StringIO(text)))
    assert column(table, "verdict") == [V, U] and table[0]["subject"].startswith("'=1+1")
    assert column(table, "checks") == ["pytest", ""]
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]


def test_messages_and_names_stay_text(hostile, audit):
    shown = {
        form: audit(hostile.repo, "--format", form, code=3).stdout
        for form in ("text", "markdown", "html")
    }
    for text in shown.values():
        assert "1+1" in text and "\x1b" not in text and "\u202e" not in text
    page, tags, texts = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed(shown["html"])
    assert "svg" in tags and "img" not in tags and "<img src=x>" in "".join(texts)
    assert shown["html"].index("<h2>Exceptions") < shown["html"].index("<h2>Covered")
    renderer = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    rendered = renderer.render(shown["markdown"])
    assert not re.search("<(img|a|em)[ >]", rendered) and rendered.count("<td>") == 10


def test_attest_signs_a_range_and_audits_a_statement_again(hostile, audit, run_bundle, tmp_path):
    statement = json.loads(audit(hostile.repo, "--format", "in-toto", code=3).stdout)
    tree = hostile.git("rev-parse", "main^{tree}").strip()
    assert statement["subject"][0]["digest"] == {"gitCommit": hostile.tip, "gitTree": tree}
    assert statement["predicate"]["verdict"] == U
    assert column(statement["predicate"]["exceptions"], "commits") == [[hostile.tip]]
    forged = statement | {"predicate": statement["predicate"] | {"verdict": V, "exceptions": []}}
    (tmp_path / "forged.json").write_text(json.dumps(forged))
    make_keys(tmp_path / "keys")
    for number, given in enumerate(("start..main", tmp_path / "forged.json")):
        options = (
            "--sign-with",
            tmp_path / "keys/verifier.key",
            "-o",
            tmp_path / f"{number}.jsonl",
        )
        done = run_bundle("attest", given, *options, cwd=hostile.repo)
        assert done.returncode == 3, done.stderr
        envelope = json.loads(options[-1].read_text())
        assert json.loads(base64.b64decode(envelope["payload"])) == statement


@pytest.fixture(scope="module")
def long_line(tmp_path_factory):
    """110 commits, in which series of three cross the borders between batches."""
    team = MadeUpTeam(tmp_path_factory.mktemp("long"))
    for number in range(22):
        edits = [{"src/b": f"{number} {step}\n"} for step in range(3)]
        team.push({"src/c": f"{number}\n"})
        team.push({"docs/c": f"{number}\n"}) if number else None
        team.accept(team.job(*edits))
        for edit in edits:
            team.push(edit)
    team.push({"docs/c": "end\n"})
    return team


def test_cores_and_a_cluster_give_the_same_rows(long_line, rows):
    alone = rows(long_line.repo, "--jobs", 1, code=3)
    assert column(alone, "verdict") == [U, V, *[U, X, V] * 21, X]
    assert rows(long_line.repo, "--jobs", 2, code=3) == alone
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert rows(long_line.repo, "--scheduler", cluster.scheduler_address, code=3) == alone


def test_a_sample_can_be_worked_out_by_hand_and_keeps_the_exit_code(long_line, rows):
    ends = [change.commits[-1].id for change in long_line.audit()]
    lowest = sorted(ends, key=lambda commit: sha256(f"Q1 {commit}".encode()).digest())[:5]
    sample = rows(long_line.repo, "--sample", 5, "--seed", "Q1", code=3)
    assert [row["commits"][-1] for row in sample] == [one for one in ends if one in lowest]


def test_direct_pushes_to_a_busy_file_do_not_verify_its_jobs_again(team, monkeypatch):
    text = numbered()
    for number in range(20):
        team.land({"src/a": (text := f"{text}job {number}\n")})
        team.push({"src/a": (text := f"direct {number}\n{text}")})
    loads, load = [], JobLoader.load
    monkeypatch.setattr(JobLoader, "load", lambda *given: loads.append(1) or load(*given))
    assert team.verdicts() == [V, U] * 20
    assert len(loads) < 100  # 820 if each push tried each job


def test_replace_refs_and_a_tag_like_the_branch_change_nothing_in_a_bare_clone(
    team, rows, tmp_path
):
    job = team.job({"src/b": "b\n"})
    acceptance, before = team.accept(job), team.evidence_tip
    team.withdraw(job, acceptance)
    landed, direct = team.squash(job), team.push({"src/c": "c\n"})
    team.set_ref("tags/owp/evidence", before)
    team.set_ref(f"replace/{team.evidence_tip}", before)
    team.set_ref(f"replace/{direct}", team.commit({}, landed))
    git(tmp_path, "clone", "-q", "--mirror", team.repo, "bare.git")
    assert column(rows(tmp_path / "bare.git", code=4), "verdict") == [R, U]


@pytest.mark.parametrize(
    ("options", "commits", "advice"),
    [
        (["--depth=1"], "main", "git fetch --unshallow"),
        (["--filter=blob:none"], "start..main", "--filter"),
        (["--single-branch"], "start..main", "git fetch origin owp/evidence:"),
        ([], "main..start", "not on the first-parent line"),
    ],
)
def test_a_clone_that_cannot_answer_says_what_to_do(
    team, audit, tmp_path, options, commits, advice
):
    team.land({"src/b": "b\n"})
    team.git("config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", *options, team.repo.as_uri(), "clone")
    assert advice in audit(tmp_path / "clone", commits=commits, code=2).stderr
