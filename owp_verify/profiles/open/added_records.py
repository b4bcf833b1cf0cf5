"""Adding check results, decisions and withdrawals to a bundle. This needs no key and no job."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

from bundle_format.archive.members import Intake, Member, in_memory
from bundle_format.bundle import Bundle
from bundle_format.errors import UsageError
from bundle_format.manifest import BLOB_FOLDER, FORMAT, Manifest, Part
from bundle_format.strict_json import canonical_or_verbatim, encode
from bundle_format.wire import open_v2
from bundle_format.wire.open_receipts import CheckResult, Decision, Withdrawal
from owp_verify.profiles.open.own_records import stated_key
from owp_verify.profiles.open.rules import evidence_part_name
from owp_verify.profiles.open.versions import V1, V2, VERSIONS, Version
from owp_verify.replay.records import is_authentic
from owp_verify.verdict import TIMESTAMP_ROLE

type OwnRecord = CheckResult | Decision | Withdrawal

TIMESTAMP_DROPPED = "The timestamp was about the bundle as it was, so it is dropped. Get a new one."


def decode_record(content: bytes, version: Version) -> OwnRecord | None:
    """Decode a record that can be a part of its own in this version. Checks no signature."""
    raw = canonical_or_verbatim(content)
    record = version.decision.try_decode(raw) or version.withdrawal.try_decode(raw)
    return record or (None if version is V1 else version.result.try_decode(raw))


def authentic_record(content: bytes) -> OwnRecord | None:
    """Return a record of version 2, if it is validly signed by the key that it carries.

    Anyone can make one. Whether its signer counts is for the caller to say.
    """
    record = decode_record(content, V2)
    return record if record and is_authentic(record, encode(record), stated_key(record)) else None


def place_of(record: OwnRecord) -> tuple[str, str]:
    """The role and the name of the part that holds a record."""
    if isinstance(record, Decision) and not isinstance(record, open_v2.Decision):
        return "decision", "decision.json"
    kinds = ((CheckResult, "result"), (Decision, "decision"), (Withdrawal, "withdrawal"))
    role = next(role for kind, role in kinds if isinstance(record, kind))
    return role, f"{role}s/{record.digest}.json"


def with_records(
    bundle: Bundle,
    records: Iterable[OwnRecord],
    logs: Iterable[bytes] = (),
    tell: Callable[[str], object] = lambda _: None,
) -> Bundle:
    """Return a bundle that has these records too, each once. It reads from `bundle`.

    The same records give the same bundle in any order. `logs` are the outputs that the results
    cite; one that is not given is listed as withheld. A timestamp does not fit the new bundle, so
    it is dropped, and `tell` gets a message. Damage in `bundle` is reported by the new bundle.
    """
    old = bundle.manifest
    if (version := VERSIONS.get(old.profile)) is None:
        raise UsageError(f"records can only be added to a job of {' or '.join(VERSIONS)}")
    listed = {(part.role, part.name): part.sha256 for part in old.parts}
    added: dict[tuple[str, str], Part] = {}
    contents = {sha256(log).hexdigest(): log for log in logs}
    # An ECDSA key gives one record many signatures, so sort to always keep the same one.
    for raw, record in sorted(((encode(one), one) for one in records), key=lambda pair: pair[0]):
        contents[digest := sha256(raw).hexdigest()] = raw
        for part in (Part(*place_of(record), digest, len(raw)), *_log_parts(record)):
            place = (part.role, part.name)
            # No name is signed, so a listed name could otherwise keep a withdrawal out.
            if place not in added and listed.get(place) != part.sha256:
                added[place] = part
    if not added:
        return bundle
    if bundle.parts(TIMESTAMP_ROLE):
        tell(TIMESTAMP_DROPPED)
    kept = [p for p in old.parts if p.role != TIMESTAMP_ROLE and (p.role, p.name) not in added]
    parts = _in_order(kept, list(added.values()), version)
    manifest = Manifest(format=FORMAT, profile=old.profile, parts=parts, damage=old.damage)
    intake = Intake(bundle.limits)
    return Bundle(manifest, _members(bundle, parts, contents, intake), intake)


def _log_parts(record: OwnRecord) -> Iterator[Part]:
    for log in record.evidence if isinstance(record, CheckResult) else ():
        yield Part("evidence", evidence_part_name(log.sha256), log.sha256, log.size)


def _in_order(kept: list[Part], added: list[Part], version: Version) -> list[Part]:
    """Keep the rounds' parts as they are, and sort those after them as a job's own bundle does."""
    later = version.roles[version.roles.index("decision" if version is V1 else "result") :]
    rest = [part for part in kept if part.role in later] + added
    rest.sort(key=lambda part: (later.index(part.role), part.name))
    return [part for part in kept if part.role not in later] + rest


def _members(
    bundle: Bundle, parts: list[Part], contents: dict[str, bytes], intake: Intake
) -> Iterator[Member]:
    """Yield the new contents, then those of `bundle`, and at the end pass on its damage."""
    wanted = {part.sha256 for part in parts}
    for digest in sorted(wanted & contents.keys()):
        yield in_memory(BLOB_FOLDER + digest, contents[digest])
    for member in bundle.blobs():
        if (digest := member.name.removeprefix(BLOB_FOLDER)) in wanted and digest not in contents:
            yield member
        else:
            member.digest()  # read it all the same, to learn whether it is altered
    # The new bundle finds missing parts by itself, and has the same list of earlier damage.
    known = {(damage.code, damage.where) for damage in bundle.manifest.damage}
    intake.faults += [
        fault
        for fault in bundle.finish()
        if fault.code != "part-missing" and (fault.code, fault.where) not in known
    ]
