"""Packages as they arrive: wrapped, littered, damaged and packed."""

import io
import json
import random
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from base64 import b64encode
from contextlib import closing

import pytest

from fixtures.builder import package_shapes, shapes
from fixtures.builder.case import FIXTURES, write_files
from fixtures.builder.package_shapes import (
    acceptance,
    case_export,
    case_folder,
    delivery,
    envelope,
    ledger,
    surface,
    under,
)
from fixtures.builder.signing import canonical, sha
from fixtures.builder.verification import Verified
from owp_verify import verify
from owp_verify.producer.packing.pack import pack
from owp_verify.sources import is_one_input
from tests.support.doc_commands import ROOT, run_page
from tests.support.package_checks import (
    COMMIT,
    KEYS,
    TWO,
    ZERO,
    judge,
    judge_tested,
    notes,
    outcome,
)

WORK = Verified().accepted()
CASE = case_folder(surface(WORK), acceptance(WORK))
PACKAGES = {
    "delivery": delivery(WORK),
    "surface": surface(WORK),
    "acceptance": acceptance(WORK),
    "case": CASE,
    "export": case_export(CASE),
    "ledger": ledger(WORK),
}
LITTER = {".DS_Store": b"x", "._verify.sh": b"x", "__MACOSX/._a": b"x", "scope/Thumbs.db": b"x"}
GOOD = ("VERIFIED", set())


def zipped(files):
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return written.getvalue()


def packed(files, tmp_path):
    source, output = tmp_path / "source", tmp_path / "packed.owp.tar"
    source.write_bytes(files if isinstance(files, bytes) else shapes.tar(files))
    pack(source, output, overwrite=True)
    return output.read_bytes()


def members_of(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {info.name: archive.extractfile(info).read() for info in archive}


def summary(report):
    return report.bundle_id, report.claims, report.findings, report.not_established


def places(report):
    return {(finding.code, finding.where) for finding in report.findings}


def with_manifest(files, name, **members):
    return files | {name: canonical(json.loads(files[name]) | members)}


@pytest.mark.parametrize("name", PACKAGES)
def test_every_wrapping_gives_the_same_report(name, tmp_path):
    files = PACKAGES[name]
    folder = write_files(tmp_path / "top" / "package", files | LITTER)
    expected = verify(folder, keys=KEYS, require=["tested"])
    assert outcome(expected) == GOOD
    assert (expected.claims["accepted"] == "VERIFIED") == (name not in ("delivery", "surface"))
    assert summary(verify(folder.parent, keys=KEYS)) == summary(expected)
    backwards = dict(reversed(files.items()))
    bundle = packed(files, tmp_path)
    for content in (
        shapes.tar(backwards | LITTER),
        shapes.gzipped(shapes.tar(under("./a/b", files))),
        zipped(under("package", files) | {"__MACOSX/package/._x": b"x"}),
        bundle,
        shapes.gzipped(bundle),
    ):
        assert summary(judge(content)) == summary(expected)
    assert is_one_input(str(folder))
    assert is_one_input(str(folder.parent))


def test_a_folder_of_many_inputs_is_not_one(tmp_path):
    write_files(tmp_path, under("a", PACKAGES["delivery"]) | under("b", PACKAGES["ledger"]))
    (tmp_path / "case.json").write_text("{}")
    assert not is_one_input(str(tmp_path))
    assert not is_one_input(str(tmp_path / "absent"))


@pytest.mark.parametrize("name", ["delivery", "acceptance"])
def test_each_file_is_missed_and_each_change_is_found(name):
    files = PACKAGES[name]
    for path, content in files.items():
        report = judge_tested({other: files[other] for other in files if other != path})
        assert report.verdict.name == "UNKNOWN", path
        assert ("part-missing", path) in places(report)
        assert {finding.kind for finding in report.findings} == {"missing"}, path
        report = judge_tested(files | {path: content + b" "})
        assert report.verdict.name == "REFUTED", path
        assert path in {f.where for f in report.findings if f.kind == "altered"}
        assert not any(finding.signer for finding in report.findings)


def test_a_flipped_bit_is_never_verified_and_blames_nobody():
    files, chance = PACKAGES["export"], random.Random(5)
    for _ in range(60):
        path = chance.choice([path for path in files if path.startswith("case/")])
        content = bytearray(files[path])
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        report = judge(files | {path: bytes(content)})
        assert report.verdict.name != "VERIFIED", path
        assert not any(finding.signer for finding in report.findings), path


@pytest.mark.parametrize("name", ["surface", "acceptance", "export"])
def test_damage_travels_with_the_packed_bundle(name, tmp_path):
    files = dict(PACKAGES[name]) | {"notes.txt": b"All is well."}
    script = next(path for path in files if path.endswith("verify.sh"))
    del files[script]
    report = judge(files)
    assert {("member-unlisted", "notes.txt"), ("part-missing", script)} <= places(report)
    assert len(places(report)) == len(report.findings)
    assert summary(judge(packed(files, tmp_path))) == summary(report)


def superseded():
    work = Verified({"positive": {"expectation_status": "contradicted"}})
    return ledger(work.run().decide("REFUTED").run().decide().finish().bind())


@pytest.mark.parametrize(
    "files",
    [
        superseded(),
        surface(Verified(verifiers=TWO).decided()),
        delivery(Verified({}, "0.2").decided()),
    ],
)
def test_withholding_any_part_only_makes_the_verdict_unknown(files, tmp_path):
    members = members_of(packed(files, tmp_path))
    assert outcome(judge_tested(members)) == GOOD
    for blob in list(members)[1:]:
        report = judge_tested({name: members[name] for name in members if name != blob})
        assert report.verdict.name == "UNKNOWN"
        assert {finding.kind for finding in report.findings} <= {"missing", "unfinished"}


def repacked(files, tmp_path, edit):
    members = members_of(packed(files, tmp_path))
    listed = json.loads(members["manifest.json"])["parts"]
    parts = [
        shapes.Part(p["role"], p["name"], members[f"blobs/sha256/{p['sha256']}"]) for p in listed
    ]
    return shapes.members(edit(parts), profile="openworkproof/package")


def test_a_bundles_own_manifest_cannot_improve_a_verdict(tmp_path):
    def relabel(parts):
        return [
            part._replace(name="delivery package") if part.role == "layout" else part
            for part in parts
        ]

    faulty = acceptance(Verified({"read": {"quota_charge.remaining_after": 3}}).accepted())
    assert "charge-wrong" in outcome(judge(repacked(faulty, tmp_path, relabel)))[1]
    files = PACKAGES["delivery"]
    for role in ("verification-decision", "verification-profile", "scope", "subject-claim"):
        dropped = repacked(files, tmp_path, lambda all, r=role: [p for p in all if p.role != r])
        assert outcome(judge_tested(dropped)) == ("UNKNOWN", {"record-missing"})
        doubled = repacked(
            files, tmp_path, lambda all, r=role: all + [p for p in all if p.role == r]
        )
        assert outcome(judge_tested(doubled)) == ("REFUTED", {"record-repeated"})


def test_decisions_about_two_commits_name_no_candidate(tmp_path):
    other = Verified({"scope": {"candidate_commit": COMMIT}}).decided()
    records = [("scope", other.scope), ("verification-profile", other.profile)]
    records += [
        ("verification-decision", *other.decisions),
        *(("arm-result", r) for r in other.results),
    ]
    more = [shapes.Part(role, role, canonical(record)) for role, record in records]
    report = judge_tested(repacked(PACKAGES["delivery"], tmp_path, lambda parts: parts + more))
    assert (outcome(report), report.candidate) == (("UNKNOWN", {"other-candidate-tested"}), None)


@pytest.mark.parametrize(
    "path",
    [
        "evidence/results/positive/results/positive.json",
        "evidence/scope/positive/scope/positive.json",
        "evidence/populations/negative/populations/negative-1/eligible.json",
        "evidence/controls/negative/control/negative.json",
        "scope/selectors/scope/selectors/1.json",
    ],
)
def test_evidence_is_held_to_its_signed_digest_and_not_just_to_the_manifest(path):
    assert outcome(judge_tested(delivery(WORK, {path: b"{}"}))) == ("REFUTED", {"evidence-altered"})
    assert outcome(judge_tested(delivery(WORK, {path: None}))) == ("UNKNOWN", {"evidence-missing"})


def test_a_file_that_belongs_in_a_package_is_missed_even_if_unlisted():
    for shape, path in (
        (acceptance, "acceptance/decision-binding.json"),
        (acceptance, "acceptance/terminal-receipt.json"),
        (surface, "environments/00.json"),
        (delivery, "subject-claim.json"),
    ):
        report = judge_tested(shape(WORK, {path: None}))
        assert report.verdict.name == "UNKNOWN"
        assert ("part-missing", path) in places(report)


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("delivery", "manifest.json"),
        ("surface", "surface-manifest.json"),
        ("acceptance", "acceptance-manifest.json"),
        ("export", "delivery-case-manifest.json"),
    ],
)
def test_what_a_manifest_states_must_be_so(name, manifest):
    files = PACKAGES[name]
    stated = json.loads(files[manifest])
    edits = [{member: ZERO} for member in stated if member.endswith(("_digest", "_id"))]
    edits += [{"remark": "fine"}, {"entries": stated["entries"][::-1]}]
    edits += [{"terminal_decision": "rejected"}] * (name == "acceptance")
    edits += [{"privacy_view": "public"}, {"binding_protocol_version": "0.4"}] * (
        name == "delivery"
    )
    for edit in edits:
        report = judge_tested(with_manifest(files, manifest, **edit))
        assert outcome(report) == ("REFUTED", {"manifest-invalid"}), edit
    later = with_manifest(files, manifest, schema_version=stated["schema_version"][:-1] + "2")
    assert outcome(judge(later)) == ("UNKNOWN", {"version-unsupported"})


def test_the_public_view_of_version_0_2_is_the_whole_package():
    files = with_manifest(
        delivery(Verified({}, "0.2").decided()), "manifest.json", privacy_view="public"
    )
    assert outcome(judge_tested(files)) == GOOD


def test_a_view_that_lost_its_only_file_is_still_recognised():
    manifest = package_shapes.public_view(WORK)["manifest.json"]
    assert outcome(judge({"manifest.json": manifest})) == (
        "UNKNOWN",
        {"package-unsigned", "part-missing"},
    )


def test_a_list_that_is_no_list():
    files = delivery(WORK, {"execution-ledger/retraction-receipts.json": b"{}"})
    assert outcome(judge_tested(files)) == ("REFUTED", {"archive-damaged"})


def test_a_link_is_never_followed(tmp_path):
    folder = write_files(tmp_path / "package", PACKAGES["acceptance"])
    (folder / "verify.sh").rename(tmp_path / "outside")
    (folder / "verify.sh").symlink_to(tmp_path / "outside")
    found = places(verify(folder, keys=KEYS))
    assert found == {("archive-ambiguous", "verify.sh"), ("part-missing", "verify.sh")}


def test_a_case_is_judged_by_the_bundles_that_it_holds():
    report = judge(PACKAGES["export"])
    assert "anyone can write case/commercial/payer-status.json" in notes(report)
    assert "case/surface/" not in notes(report)
    assert outcome(judge(case_folder({}, {}))) == ("UNKNOWN", {"package-unsigned"})
    report = judge(case_export(case_folder(surface(WORK), {})))
    assert (outcome(report), report.claims["tested"]) == (("UNKNOWN", set()), "VERIFIED")
    assert "The word ACCEPTED in delivery-result.json" in notes(report)
    retracted = surface(Verified().accepted().retract())
    assert outcome(judge(case_folder(retracted, acceptance(WORK)))) == (
        "REFUTED",
        {"archive-ambiguous"},
    )
    assert outcome(judge(CASE | {"surface/verify.sh": b""})) == ("REFUTED", {"part-altered"})


def test_an_envelope_is_the_package_that_it_holds(tmp_path):
    files = PACKAGES["delivery"]
    expected, text = summary(judge(files)), envelope(files)
    mapped = {path: b64encode(content).decode() for path, content in files.items()}
    for content in (
        text,
        text.decode().replace("\n", "\r\n").encode("utf-16"),
        canonical({"schema_version": "openworkproof-evidence-bundle/0.4", "files": mapped}),
        packed(text, tmp_path),
    ):
        assert summary(judge(content)) == expected
    parsed = json.loads(text)
    first = parsed["files"][0]
    for content, code in (
        (text.replace(b'"metadata"', b'"files": [], "metadata"'), "duplicate-key"),
        (text.replace(first["sha256"].encode(), ZERO.encode()), "part-altered"),
        (canonical(parsed | {"files": [*parsed["files"], first]}), "archive-ambiguous"),
        (canonical(parsed | {"files": 7}), "archive-damaged"),
    ):
        assert outcome(judge(content)) == ("REFUTED", {code})
    assert outcome(judge(envelope(files, "0.9"))) == ("UNKNOWN", {"version-unsupported"})


def test_a_single_file_of_a_package_gets_a_hint():
    (finding,) = judge(PACKAGES["delivery"]["verification-decision.json"]).findings
    assert "give the package's folder" in finding.message


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.5"])
def test_a_ledger_packs_with_its_later_objects(version, tmp_path):
    files = ledger(Verified({}, version).decided().finish())
    assert outcome(judge(packed(files, tmp_path))) == GOOD
    del files["results/positive.json"]
    assert outcome(judge(files)) == ("UNKNOWN", {"evidence-missing"})


def test_a_ledger_row_cannot_pull_another_file_into_the_bundle(tmp_path):
    secret = b"not to be packed"
    bundle = packed(PACKAGES["ledger"] | {"results/positive.json": secret}, tmp_path)
    assert secret not in bundle
    assert sha(secret).encode() not in bundle
    assert outcome(judge(bundle)) == ("REFUTED", {"evidence-altered"})


def test_later_evidence_stays_beside_the_ledger_when_the_evidence_root_moves(tmp_path):
    folder = write_files(tmp_path / "ledger", PACKAGES["ledger"])
    root = (folder / "evidence").rename(tmp_path / "elsewhere")
    pack(folder, tmp_path / "out.owp.tar", evidence_root=root)
    assert outcome(verify(tmp_path / "out.owp.tar", keys=KEYS)) == GOOD


def test_an_archived_ledger_is_read_with_its_log(tmp_path):
    folder = write_files(tmp_path, PACKAGES["ledger"])
    retraction = canonical(Verified().accepted().retract().retractions[0])
    with closing(sqlite3.connect(folder / "ledger.sqlite3")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("INSERT INTO retraction_receipts_v05 VALUES (?)", [retraction])
        connection.commit()
        live = {path.name: path.read_bytes() for path in folder.glob("ledger.*")}
    closed = {"ledger.sqlite3": (folder / "ledger.sqlite3").read_bytes()}
    for database in (live, closed):
        report = judge(zipped(PACKAGES["ledger"] | database))
        assert outcome(report) == ("UNKNOWN", {"receipt-retracted"})
    twins = PACKAGES["ledger"] | {"other.db": closed["ledger.sqlite3"]}
    assert "several ledgers" in judge(twins).findings[0].message
    cut = {"ledger.sqlite3": closed["ledger.sqlite3"][:600], "notes": b""}
    assert outcome(judge(cut)) == ("UNKNOWN", {"archive-truncated"})


def test_a_plain_history_imports_nothing_of_the_later_versions():
    program = (
        "import sys, owp_verify\n"
        "assert owp_verify.verify(sys.argv[1], keys=sys.argv[2:]).verdict.name == 'VERIFIED'\n"
        "print([name for name in sys.modules if '.later_' in name or 'profiles.packages' in name])"
    )
    (database,) = (FIXTURES / "accepted-ledger").rglob("ledger.sqlite3")
    done = subprocess.run([sys.executable, "-c", program, database, *KEYS], capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


def test_the_commands_on_the_page_for_openworkproof_users():
    (printed,) = run_page("docs/openworkproof.md", ROOT)
    verdicts = [line.split()[0] for line in printed.splitlines() if line.endswith("package.tar.gz")]
    assert verdicts == ["VERIFIED", "UNKNOWN", "VERIFIED"]


@pytest.mark.parametrize("junk", [b"", b"[]", b"\xff", b'{"a":1,"a":1}', b"[" * 5000])
def test_junk_in_place_of_a_record_is_reported_and_blames_nobody(junk, tmp_path):
    records = [path for path in PACKAGES["delivery"] if path.startswith("evidence/arms/")]
    for path in ("verification-decision.json", "evaluation-scope.json", records[0]):
        report = judge_tested(delivery(WORK, {path: junk}))
        assert report.verdict.name != "VERIFIED"
        assert not any(finding.signer for finding in report.findings)
    folder = write_files(tmp_path, PACKAGES["ledger"])
    with closing(sqlite3.connect(folder / "ledger.sqlite3")) as connection, connection:
        connection.execute("INSERT INTO verification_arm_results_v05 VALUES (?)", [junk])
    assert verify(folder, keys=KEYS).verdict.name != "VERIFIED"


def test_a_timestamp_does_not_make_a_view_signed(tmp_path):
    stamp = shapes.Part("timestamp", "timestamps/1.tsr", b"stamp")
    view = repacked(package_shapes.public_view(WORK), tmp_path, lambda parts: [*parts, stamp])
    codes = outcome(judge(view))[1]
    assert "package-unsigned" in codes
    assert "work-order-missing" not in codes
