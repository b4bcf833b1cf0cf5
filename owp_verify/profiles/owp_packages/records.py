"""Reading a bundle's records of versions 0.2 to 0.5, and checking their signatures.

SPEC 8, P10.
"""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.errors import quoted
from bundle_format.signatures.ed25519 import verify_signature
from bundle_format.signatures.signing import Signed, is_weak_key, key_id, message
from bundle_format.strict_json import encode, try_decode
from bundle_format.values import from_base64url
from bundle_format.wire import owp_packages_plan as plan
from bundle_format.wire import owp_packages_results as outcomes
from bundle_format.wire.owp_history_order import domain
from bundle_format.wire.owp_packages_companions import Retraction
from owp_verify.profiles.owp_history.order import Terms
from owp_verify.profiles.owp_packages.digests import members_of
from owp_verify.replay.context import Context
from owp_verify.replay.records import Keys, RecordKind, explain_unreadable, is_foreign, read_record
from owp_verify.verdict import Party


class Version(NamedTuple):
    """What differs between versions, beyond the members that their wire types add."""

    carries_anchors: bool  # its packages hold the anchors that the profile cites
    doubles_arms: bool  # at high risk, both verifiers run every arm and must agree


VERSIONS = {
    "0.2": Version(carries_anchors=True, doubles_arms=False),
    "0.3": Version(carries_anchors=False, doubles_arms=False),
    "0.5": Version(carries_anchors=False, doubles_arms=True),
}


def _versioned(wire_type: Any, name: str) -> RecordKind[Any]:
    return RecordKind(wire_type, [plan.versioned_domain(name, version) for version in VERSIONS])


CLAIM = RecordKind[plan.SubjectClaim](plan.SubjectClaim, [domain("subject-claim")])
SCOPE = RecordKind[plan.Scope](plan.Scope, [domain("evaluation-scope", "0.3")])
PROFILE: RecordKind[plan.Profile] = _versioned(plan.AnyProfile, "verification-profile")
RESULT: RecordKind[outcomes.ArmResult] = _versioned(
    outcomes.AnyArmResult, "verification-arm-result"
)
DECISION = RecordKind[Any](outcomes.AnyVerificationDecision, [])
RETRACTION = RecordKind[Retraction](Retraction, [domain("retraction-receipt", "0.5")], ["0.5"])
_SCHEMAS = {
    "subject-claim": ["openworkproof-subject-claim/0.1"],
    "scope": ["openworkproof-evaluation-scope/0.3"],
    "retraction": ["openworkproof-retraction-receipt/0.5"],
    **{
        role: [version.__struct_config__.tag for version in get_args(kind.wire_type)]
        for role, kind in (
            ("verification-profile", PROFILE),
            ("arm-result", RESULT),
            ("verification-decision", DECISION),
        )
    },
}


class Records(Struct, kw_only=True):
    """A bundle's authentic verification records. The dictionaries are keyed by digest."""

    claims: dict[str, plan.SubjectClaim]
    scopes: dict[str, plan.Scope]
    profiles: dict[str, plan.Profile]
    results: dict[str, outcomes.ArmResult] = {}
    decisions: dict[str, outcomes.VerificationDecision] = {}
    retractions: list[Retraction] = []
    anchors: dict[str, bytes] = {}  # each under its digest as a policy and as a commitment
    fingerprints: list[bytes | None] = []  # None for one that is withheld
    has_every_anchor: bool = True
    has_every_decision: bool = True  # none that the bundle lists was withheld or refused


class _Head(Struct):
    """The members that say how to read a record, before it is decoded in full."""

    schema_version: str = ""
    profile_digest: str = ""
    work_order_digest: str | None = None


def read_records(bundle: Bundle, context: Context, terms: Terms) -> Records:
    """Read all verification records. Each that is not authentic gets a finding."""
    reader, manager = _Reader(bundle, context), terms.keys_of(terms.manager)
    records = Records(
        claims=reader.signed("subject-claim", CLAIM, lambda *_: manager),
        scopes=reader.signed("scope", SCOPE, lambda *_: manager),
        profiles=reader.signed("verification-profile", PROFILE, lambda *_: manager),
    )
    verifiers = _admit_verifiers(context, records.profiles)

    def verifiers_for(head: _Head, where: str) -> Keys | None:
        if not head.profile_digest:
            return {}  # reading it says what is wrong with it
        is_absent = head.profile_digest not in records.profiles
        if is_absent and not is_foreign(context, head.work_order_digest, where):
            problem = "cannot be checked without the profile that it cites"
            context.findings.add("record-missing", where, problem)
        return verifiers.get(head.profile_digest)

    records.results = reader.signed("arm-result", RESULT, verifiers_for)
    for where, raw, _ in reader.each("verification-decision", verifiers_for):
        if decision := _read_decision(context, raw, records, where):
            reader.keep(records.decisions, decision.digest, decision, where)
    listed = {part.sha256 for part in bundle.parts("verification-decision")}
    records.has_every_decision = len(records.decisions) == len(listed)
    anchors = [bundle.read(part) for part in bundle.parts("anchor")]
    records.anchors = {digest: raw for raw in anchors if raw for digest in _anchor_digests(raw)}
    records.has_every_anchor = None not in anchors
    retractors = terms.keys_of(terms.manager, terms.verifier)
    records.retractions = [*reader.signed("retraction", RETRACTION, lambda *_: retractors).values()]
    records.fingerprints = [bundle.read(part) for part in bundle.parts("environment")]
    return records


def verifier_keys(profile: plan.Profile) -> dict[str, bytes]:
    """Return the public keys of a profile's verifiers, by the ids that those keys really have."""
    keys = [from_base64url(one.verifier_public_key_b64url) for one in profile.verifier_bindings]
    return {key_id(key): key for key in keys}


def signature_fault(decision: outcomes.VerificationDecision, profile: plan.Profile) -> str | None:
    """Say what is wrong with a decision's signatures, or return None.

    Every verifier of the profile must have signed, since anyone can remove a signature.
    """
    payload = encode(members_of(decision, without=("digest", "verifier_signatures")))
    signed_bytes = message(decision.domain(), payload)
    keys, signatures = verifier_keys(profile), decision.verifier_signatures
    expected = [(one.verifier_key_id, one.verifier_subject_id) for one in profile.verifier_bindings]
    if [(one.verifier_key_id, one.verifier_subject_id) for one in signatures] != sorted(expected):
        return "is not signed by just the verifiers of its profile"
    if sha256(signed_bytes).hexdigest() != decision.digest or not all(
        one.verifier_key_id in keys
        and verify_signature(
            from_base64url(one.signature) + signed_bytes, keys[one.verifier_key_id]
        )
        for one in signatures
    ):
        return "does not match its digest and signatures"
    return None


def _admit_verifiers(context: Context, profiles: dict[str, plan.Profile]) -> dict[str, Keys]:
    """Add each profile's verifiers to the parties, unless it has a weak key. Returns their keys."""
    admitted: dict[str, Keys] = {}
    known = {party.key_id for party in context.parties if party.role == "verifier"}
    for digest, profile in profiles.items():
        keys = verifier_keys(profile)
        if weak := [name for name, key in keys.items() if is_weak_key(key)]:
            flag = context.findings.flag_for("verification profile", profile.signer_key_id)
            flag("weak-key", f"names {weak[0]}, which is not a safe Ed25519 key")
            continue
        admitted[digest] = keys
        for binding in profile.verifier_bindings:
            name, key = binding.verifier_subject_id, binding.verifier_key_id
            if key not in known:
                known.add(key)
                context.parties.append(Party(role="verifier", name=name, key_id=key))
    return admitted


def _anchor_digests(raw: bytes) -> Iterator[str]:
    for kind in (b"policy", b"commitment"):
        its_domain = b"openworkproof/external-anchor/%b/v0.2" % kind
        yield sha256(b'{"anchor":%b,"domain":"%b"}' % (raw, its_domain)).hexdigest()


_KeysFor = Callable[[_Head, str], Keys | None]


class _Reader:
    def __init__(self, bundle: Bundle, context: Context) -> None:
        self._bundle = bundle
        self._context = context

    def signed[R: Signed](self, role: str, kind: RecordKind[R], keys_for: _KeysFor) -> dict[str, R]:
        """Return the authentic records of one role, by digest."""
        found: dict[str, R] = {}
        for where, raw, keys in self.each(role, keys_for):
            record: Any = read_record(self._context, raw, kind, keys, where)
            if record and self.keep(found, record.digest, record, where):
                at = record.retracted_at if isinstance(record, Retraction) else record.created_at
                self._context.signed(record.signer_key_id, at)
        return found

    def each(self, role: str, keys_for: _KeysFor) -> Iterator[tuple[str, bytes, Keys]]:
        """Yield the name, content and allowed signers of each present part of a known version."""
        parts = self._bundle.parts(role)
        for number, part in enumerate(parts, 1):
            where = role.replace("-", " ") + (f" {number}" if len(parts) > 1 else "")
            if (raw := self._bundle.read(part)) is None:
                continue
            head = try_decode(raw, _Head) or _Head()
            if _is_unknown_version(head.schema_version, _SCHEMAS[role]):
                problem = f"has the schema {quoted(head.schema_version)}"
                self._context.findings.add("version-unsupported", where, problem)
            elif (keys := keys_for(head, where)) is not None:
                yield where, raw, keys

    def keep(self, found: dict[str, Any], digest: str, record: object, where: str) -> bool:
        """Store a record under its digest. Returns False, with a finding, if it is a repeat."""
        is_new = found.setdefault(digest, record) is record
        if not is_new:
            self._context.findings.add("record-repeated", where, "is in the bundle twice")
        return is_new


def _is_unknown_version(schema: str, known: list[str]) -> bool:
    name = known[0].partition("/")[0]
    return schema not in known and re.fullmatch(rf"{name}/\d+\.\d+", schema) is not None


def _read_decision(
    context: Context, raw: bytes, records: Records, where: str
) -> outcomes.VerificationDecision | None:
    decision: outcomes.VerificationDecision | None = DECISION.try_decode(
        raw, context.settings.limits
    )
    if decision is None:
        explain_unreadable(context, raw, DECISION, lambda _: {}, where)
    elif fault := signature_fault(decision, records.profiles[decision.profile_digest]):
        context.findings.add("signature-invalid", where, fault)
    elif not is_foreign(context, decision.work_order_digest, where):
        for signature in decision.verifier_signatures:
            context.signed(signature.verifier_key_id, decision.decided_at)
        return decision
    return None
