"""Checking fingerprints, in which each verifier describes where the tests ran. SPEC 8, P23."""

import re
from hashlib import sha256
from typing import Any

from msgspec import structs

from bundle_format.signatures.ed25519 import verify_signature
from bundle_format.strict_json import encode
from bundle_format.values import from_base64url
from bundle_format.wire.owp_packages_companions import Fingerprint
from bundle_format.wire.owp_packages_plan import Profile
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_packages.digests import members_of
from owp_verify.profiles.owp_packages.records import verifier_keys
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys, RecordKind, explain_unreadable

_FINGERPRINT = RecordKind[Any](Fingerprint, [])
_UNKNOWN_SCHEMA = re.compile(rb'"openworkproof-execution-environment/(?!0\.1")\d{1,9}\.\d{1,9}"')


def check(
    context: Context, fingerprints: list[bytes | None], profiles: list[Profile], terms: Terms
) -> None:
    """Check that each verifier gave a complete fingerprint, if the bundle has any.

    `profiles` are those that have a standing decision.
    """
    if not fingerprints:
        context.findings.note("Where the tests ran: the bundle holds no environment fingerprint.")
        return
    context.findings.note(
        "That a fingerprint is of this very run: it names no candidate and no decision."
    )
    keys: dict[str, bytes] = {}
    subjects: dict[str, set[str]] = {}
    for profile in profiles:
        keys |= verifier_keys(profile)
        for one in profile.verifier_bindings:
            subjects.setdefault(one.verifier_key_id, set()).add(one.verifier_subject_id)
    collectors: set[str | None] = set()  # None for a fingerprint that is missing or invalid
    for number, raw in enumerate(fingerprints, 1):
        where = f"environment {number}"
        fingerprint = None if raw is None else _authentic(context, raw, keys, where)
        collectors.add(fingerprint.collector_key_id if fingerprint else None)
        if fingerprint is None:
            continue
        stated = fingerprint.payload
        if {stated.collector_actor_id} != subjects[fingerprint.collector_key_id]:
            problem = "names another collector than the profile has for its key"
        elif stated.source_revision != terms.order.source_commit:
            problem = f"is about commit {stated.source_revision}, not the work order's"
        elif (
            stated.collection_status != "complete"
            or stated.missing_reason_codes
            or None in structs.astuple(stated)
        ):
            problem = "is not complete"
        else:
            continue
        context.findings.add("environment-unproven", where, problem)
    for profile in profiles:
        expected = verifier_keys(profile).keys()
        if None not in collectors and collectors != expected:
            signed = f"{len(expected)} verifiers signed the decision"
            problem = f"{signed}, and {len(collectors)} a fingerprint"
            context.findings.add("environment-unproven", "environments", problem)


def _authentic(context: Context, raw: bytes, keys: Keys, where: str) -> Fingerprint | None:
    """Return a fingerprint that one of `keys` validly signed, or add a finding and return None."""
    fingerprint: Fingerprint | None = _FINGERPRINT.try_decode(raw, context.settings.limits)
    if fingerprint is None:
        if schema := _UNKNOWN_SCHEMA.search(raw):
            context.findings.add(
                "version-unsupported", where, f"has the schema {schema[0].decode()}"
            )
        else:
            explain_unreadable(context, raw, _FINGERPRINT, lambda _: {}, where)
        return None
    key = keys.get(fingerprint.collector_key_id)
    covered = members_of(fingerprint, without=("digest", "signature"))
    signed_bytes = encode({"domain": fingerprint.domain(), **covered})
    if key is None:
        context.findings.add("environment-unproven", where, "is not from a verifier of the profile")
    elif sha256(signed_bytes).hexdigest() != fingerprint.digest or not verify_signature(
        from_base64url(fingerprint.signature) + signed_bytes, key
    ):
        context.findings.add("signature-invalid", where, "does not match its digest and signature")
    else:
        context.signed(fingerprint.collector_key_id, fingerprint.payload.collected_at)
        return fingerprint
    return None
