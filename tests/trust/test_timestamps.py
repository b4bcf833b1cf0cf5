import random
import re
import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest

from fixtures.builder import shapes
from fixtures.builder.job import Job
from fixtures.builder.shapes import Part
from owp_verify import UsageError, verify
from tests.support.authority import Authority, openssl
from tests.support.owp_history_tables import outcome

JOB = Job().accepted()
PARTS = shapes.parts(JOB)
ID = shapes.bundle_id(shapes.members(PARTS))
MAINTAINER = f'[[keys]]\nrole = "maintainer"\nkey = "{JOB.keys["maintainer"].text}"\n'


def from_now(**delta):
    return f"{datetime.now(UTC) + timedelta(**delta):%Y-%m-%dT%H:%M:%SZ}"


def revoked(when):
    return f'{MAINTAINER}[[keys]]\nkey = "{JOB.keys["sidecar"].id}"\nrevoked_at = {when}\n'


def stamped(*replies):
    return PARTS + [Part("timestamp", f"timestamps/{n}.tsr", r) for n, r in enumerate(replies)]


@pytest.fixture(scope="module")
def reply(authority):
    return authority.stamp(ID)


def test_request_reply_attach_verify(authority, save, tmp_path, run_bundle, run_verify):
    before, bundle, trust = (
        from_now(),
        save(JOB),
        save(revoked(from_now(hours=1)) + authority.entry),
    )
    request, output = tmp_path / "job.tsq", tmp_path / "stamped.tar"
    assert ID in run_bundle("timestamp", "request", bundle, "-o", request).stdout
    reply = save(authority.answer(request.read_bytes()))
    openssl("ts", "-verify", "-digest", ID[7:], "-in", reply, "-CAfile", authority.root)
    done = run_bundle("timestamp", "attach", bundle, reply, "-o", output, "--trust", trust)
    assert "says Test TSA" in done.stdout, done.stderr

    assert outcome(verify(bundle, trust=trust)) == ("UNKNOWN", {"key-revoked"})
    report = verify(output, trust=trust)
    assert outcome(report) == ("VERIFIED", set())
    assert before <= report.timestamps[0].existed_by <= from_now()
    assert report.timestamps[0].existed_by in run_verify(output, "--trust", trust).stdout
    assert ID in run_bundle("timestamp", "request", output, "-o", request, "--force").stdout


def test_a_timestamp_after_the_revocation_does_not_help(authority, reply, save):
    report = verify(save(stamped(reply)), trust=save(revoked(from_now(hours=-1)) + authority.entry))
    assert outcome(report) == ("UNKNOWN", {"key-revoked"})


def test_an_expired_key_counts_for_what_is_stamped_as_older(authority, reply, save):
    trust = save(f"{MAINTAINER}valid_until = {from_now(days=400)}\n{authority.entry}")
    later = {"trust": trust, "at": from_now(days=500)}
    assert outcome(verify(save(JOB), **later)) == ("UNKNOWN", {"key-out-of-period"})
    assert outcome(verify(save(stamped(reply)), **later)) == ("VERIFIED", set())


def test_stated_inaccuracy_counts_against_the_bundle(tmp_path_factory, save):
    rough = Authority(tmp_path_factory.mktemp("rough"), "accuracy = secs:7200")
    trust = save(revoked(from_now(hours=1)) + rough.entry)
    report = verify(save(stamped(rough.stamp(ID))), trust=trust)
    assert outcome(report) == ("UNKNOWN", {"key-revoked"})


def test_the_earliest_trusted_timestamp_counts(authority, reply, tmp_path_factory, save):
    rough = Authority(tmp_path_factory.mktemp("rough"), "accuracy = secs:7200")
    trust = save(revoked(from_now(hours=1)) + rough.entry + authority.entry)
    report = verify(save(stamped(rough.stamp(ID), b"junk", reply)), trust=trust)
    assert (report.verdict.name, len(report.timestamps)) == ("VERIFIED", 2)


@pytest.mark.parametrize("lack", ["no root", "other root", "library", "junk", "sha512", "huge"])
def test_an_unchecked_timestamp_changes_nothing_unless_needed(
    lack, authority, reply, save, tmp_path_factory, monkeypatch
):
    roots = authority.entry
    if lack == "no root":
        roots = ""
    elif lack == "other root":
        roots = Authority(tmp_path_factory.mktemp("other")).entry
    elif lack == "library":
        monkeypatch.setitem(sys.modules, "rfc3161_client", None)
    elif lack == "sha512":
        reply = authority.stamp("ab" * 64, "sha512")
    else:
        reply = b"junk" if lack == "junk" else reply + bytes(1 << 20)
    bundle = save(stamped(reply))
    report = verify(bundle, trust=save(MAINTAINER + roots))
    assert outcome(report) == ("VERIFIED", set())
    assert not report.timestamps
    assert any("The time in a timestamp" in limit for limit in report.not_established)
    needed = verify(bundle, trust=save(revoked(from_now(hours=1)) + roots))
    assert outcome(needed) == ("UNKNOWN", {"key-revoked"})


@pytest.mark.parametrize("has", ["all", "no root", "no library"])
def test_a_timestamp_of_another_bundle_refutes_and_blames_nobody(has, authority, save, monkeypatch):
    if has == "no library":
        monkeypatch.setitem(sys.modules, "rfc3161_client", None)
    trust = save(MAINTAINER + authority.entry * (has != "no root"))
    report = verify(save(stamped(authority.stamp("12" * 32))), trust=trust)
    assert outcome(report) == ("REFUTED", {"timestamp-foreign"})
    assert (report.findings[0].signer, report.findings[0].actor) == (None, None)


def test_a_withheld_timestamp_is_unknown(authority, reply, save):
    files = shapes.members(stamped(reply))
    del files[shapes.blob_name(reply)]
    report = verify(save(shapes.tar(files)), trust=save(MAINTAINER + authority.entry))
    assert outcome(report) == ("UNKNOWN", {"part-missing"})


def test_no_changed_reply_proves_another_time(authority, reply, save):
    trust, chance = save(MAINTAINER + authority.entry), random.Random(1)
    genuine = verify(save(stamped(reply)), trust=trust).timestamps
    year = reply.index(b"\x18\x0f2") + 4
    assert genuine
    for at in [year, year + 1, *chance.sample(range(len(reply)), 120)]:
        changed = reply[:at] + bytes([reply[at] ^ 1 << chance.randrange(2)]) + reply[at + 1 :]
        assert verify(save(stamped(changed)), trust=trust).timestamps in ([], genuine)


def proof(reply, authority, save):
    """The proven time, or the report's reason why there is none."""
    report = verify(save(stamped(reply)), trust=save(MAINTAINER + authority.entry))
    reasons = (limit for limit in report.not_established if "The time in a timestamp" in limit)
    return report.timestamps[0].existed_by if report.timestamps else next(reasons)


@pytest.mark.parametrize("millis", [0, 999])
def test_a_fraction_of_a_second_is_rounded_up(millis, tmp_path, save):
    accuracy = f"accuracy = millisecs:{millis}" * bool(millis)
    precise = Authority(tmp_path, f"clock_precision_digits = 6\n{accuracy}")
    reply = precise.stamp(ID)
    stated = datetime.strptime(re.search(rb"\d{14}\.\d+Z", reply)[0].decode(), "%Y%m%d%H%M%S.%f%z")
    margin = datetime.fromisoformat(proof(reply, precise, save)) - stated
    assert 0 <= (margin - timedelta(milliseconds=millis)).total_seconds() < 1


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha512"])
def test_a_reply_with_its_chain_in_any_order(algorithm, tmp_path, save):
    settings = (
        f"certs = {tmp_path}/root.pem\ness_cert_id_chain = yes\ness_cert_id_alg = {algorithm}"
    )
    authority = Authority(tmp_path, settings)
    reply, root, signer = authority.stamp(ID), der(authority.root), der(tmp_path / "signer.pem")
    swapped = reply.replace(signer + root, root + signer)
    assert swapped != reply
    assert proof(reply, authority, save) == proof(swapped, authority, save) <= from_now()


def der(certificate):
    return ssl.PEM_cert_to_DER_cert(certificate.read_text())


def test_another_certificate_for_the_same_key_does_not_stand_in(authority, save):
    folder, twin = authority.root.parent, b""
    named = der(folder / "signer.pem")
    serial = openssl("x509", "-in", "signer.pem", "-noout", "-serial", folder=folder)[7:].strip()
    while len(twin) != len(named):  # the length of an ECDSA signature varies
        twin = openssl(
            *("req", "-x509", "-config", authority.config, "-extensions", "signer"),
            *("-key", "signer.key", "-subj", "/CN=Twin signer", "-outform", "DER"),
            *("-CA", "root.pem", "-CAkey", "root.key", "-set_serial", f"0x{serial.decode()}"),
            folder=folder,
        )
    swapped = authority.stamp(ID).replace(named, twin)
    assert "does not name the certificate" in proof(swapped, authority, save)


def test_a_signature_that_names_no_certificate(authority, reply, save):
    folder = authority.root.parent
    token = openssl("ts", "-reply", "-in", save(reply), "-token_out")
    info = openssl("cms", "-verify", "-noverify", "-binary", "-inform", "DER", stdin=token)
    token = openssl(
        *("cms", "-sign", "-binary", "-nodetach", "-signer", "signer.pem", "-inkey", "signer.key"),
        *("-econtent_type", "id-smime-ct-TSTInfo", "-nosmimecap", "-outform", "DER"),
        folder=folder,
        stdin=info,
    )
    unnamed = openssl("ts", "-reply", "-in", save(token), "-token_in")
    assert "does not name the certificate" in proof(unnamed, authority, save)


def test_the_report_says_why_a_reply_does_not_hold(authority, reply, save):
    bare = authority.answer(openssl("ts", "-query", "-sha256", "-digest", ID[7:]))
    assert "lacks its signer's certificate" in proof(bare, authority, save)
    with_modifications = reply.replace(b"\x30\x03\x02\x01\x00", b"\x30\x03\x02\x01\x01", 1)
    assert "status is not" in proof(with_modifications, authority, save)
    assert "no RFC 3161 reply" in proof(reply + b"\0", authority, save)
    odd_certificate = reply.replace(b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x04\x01\x02")
    assert "not in a form" in proof(odd_certificate, authority, save)


def test_attach_refuses_what_could_not_count(authority, reply, save, tmp_path, run_bundle):
    output, other = tmp_path / "out.tar", save(authority.stamp("12" * 32))
    unlisted = save(shapes.tar(shapes.members(PARTS), shapes.tar_entry("extra", b"x")))
    for bundle, given, options, cause in [
        (save(JOB), other, [], "about another bundle"),
        (save(JOB), save("<html>502</html>"), [], "no RFC 3161 reply"),
        (save(JOB), save(reply), ["--trust", save(MAINTAINER)], "names no timestamp authority"),
        (unlisted, save(reply), [], "does not list it"),
    ]:
        done = run_bundle("timestamp", "attach", bundle, given, "-o", output, *options)
        assert (done.returncode, cause in done.stderr, output.exists()) == (2, True, False)


def test_roots_in_the_trust_file(authority, reply, save):
    bundle, pem = save(stamped(reply)), authority.root.read_text()
    for root in (f'"""\n{pem}"""', f'"{save(pem.replace(chr(10), chr(13) + chr(10))).name}"'):
        report = verify(bundle, trust=save(f"{MAINTAINER}[[authorities]]\nroot = {root}\n"))
        assert report.timestamps[0].authority == "CN=Test root"
    for root, cause in (("absent.pem", "cannot read"), (save("text").name, "no certificate")):
        with pytest.raises(UsageError, match=cause):
            verify(bundle, trust=save(f'{MAINTAINER}[[authorities]]\nroot = "{root}"\n'))


@pytest.mark.parametrize(
    ("start", "end", "counts"), [(-2, 2, True), (1, 2, False), (-2, -1, False)]
)
def test_a_reply_outside_the_authoritys_period_gives_no_time(
    start, end, counts, authority, reply, save
):
    period = f"valid_from = {from_now(hours=start)}\nvalid_until = {from_now(hours=end)}\n"
    trust = revoked(from_now(hours=1)) + authority.entry + period
    report = verify(save(stamped(reply)), trust=save(trust))
    assert (report.verdict == "VERIFIED", bool(report.timestamps)) == (counts, counts)
    assert any("outside the period" in note for note in report.not_established) != counts
    assert verify(save(stamped(reply)), trust=save(trust + authority.entry)).verdict == "VERIFIED"
