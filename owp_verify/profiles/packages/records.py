"""The later objects of a bundle: each authentic one by its digest."""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.signing import Signed, holds, is_weak_key, key_id, message
from bundle_format.strict_json import encode
from bundle_format.values import from_base64url
from bundle_format.wire import later_plan as plan
from bundle_format.wire import later_results as outcomes
from bundle_format.wire.later_companions import Retraction
from bundle_format.wire.v01_order import domain
from owp_verify.profiles.packages.digests import members_of
from owp_verify.profiles.v01.order import Terms
from owp_verify.replay.audit import Audit
from owp_verify.replay.records import Keys, RecordKind, explain_unreadable, is_foreign, read_record
from owp_verify.verdict import Party

R = TypeVar("R", bound=Signed)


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
    return RecordKind(wire_type, [plan.later_domain(name, version) for version in VERSIONS])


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
    claims: dict[str, plan.SubjectClaim]
    scopes: dict[str, plan.Scope]
    profiles: dict[str, plan.Profile]
    results: dict[str, outcomes.ArmResult] = {}
    decisions: dict[str, outcomes.VerificationDecision] = {}
    retractions: list[Retraction] = []
    anchors: list[bytes | None] = []  # None for one that is not at hand
    fingerprints: list[bytes | None] = []
    has_every_decision: bool = True  # none that the bundle lists was withheld or refused


class _Glance(Struct):
    schema_version: str = ""
    profile_digest: str = ""
    work_order_digest: str | None = None


def read_records(bundle: Bundle, audit: Audit, terms: Terms) -> Records:
    reader, manager = _Reader(bundle, audit), terms.keys_of(terms.manager)
    records = Records(
        claims=reader.signed("subject-claim", CLAIM, lambda *_: manager),
        scopes=reader.signed("scope", SCOPE, lambda *_: manager),
        profiles=reader.signed("verification-profile", PROFILE, lambda *_: manager),
    )
    verifiers = {digest: _admit(audit, profile) for digest, profile in records.profiles.items()}

    def verifiers_for(glance: _Glance, where: str) -> Keys | None:
        if not glance.profile_digest:
            return {}  # reading it says what is wrong with it
        if glance.profile_digest not in verifiers and not is_foreign(
            audit, glance.work_order_digest, where
        ):
            audit.add(
                "record-missing", where, "cannot be checked without the profile that it cites"
            )
        return verifiers.get(glance.profile_digest)

    records.results = reader.signed("arm-result", RESULT, verifiers_for)
    for where, raw, keys in reader.each("verification-decision", verifiers_for):
        if decision := _read_decision(audit, raw, keys, records, where):
            reader.keep(records.decisions, decision.digest, decision, where)
    listed = {part.sha256 for part in bundle.parts("verification-decision")}
    records.has_every_decision = len(records.decisions) == len(listed)
    records.anchors = [bundle.read(part) for part in bundle.parts("anchor")]
    retractors = terms.keys_of(terms.manager, terms.verifier)
    records.retractions = [*reader.signed("retraction", RETRACTION, lambda *_: retractors).values()]
    records.fingerprints = [bundle.read(part) for part in bundle.parts("environment")]
    return records


def verifier_keys(profile: plan.Profile) -> dict[str, bytes]:
    keys = [from_base64url(one.verifier_public_key_b64url) for one in profile.verifier_bindings]
    return {key_id(key): key for key in keys}


def _admit(audit: Audit, profile: plan.Profile) -> Keys | None:
    """The keys of a profile's verifiers, who become parties. None if one of them is weak."""
    keys = verifier_keys(profile)
    if weak := [name for name, key in keys.items() if is_weak_key(key)]:
        flag = audit.flag_for("verification profile", profile.signer_key_id)
        flag("weak-key", f"names {weak[0]}, which is no sound Ed25519 key")
        return None
    for binding in profile.verifier_bindings:
        party = Party(
            role="verifier", name=binding.verifier_subject_id, key_id=binding.verifier_key_id
        )
        if all((known.role, known.key_id) != (party.role, party.key_id) for known in audit.parties):
            audit.parties.append(party)
    return keys


_KeysFor = Callable[[_Glance, str], Keys | None]


class _Reader:
    def __init__(self, bundle: Bundle, audit: Audit) -> None:
        self._bundle = bundle
        self._audit = audit

    def signed(self, role: str, kind: RecordKind[R], keys_for: _KeysFor) -> dict[str, R]:
        found: dict[str, R] = {}
        for where, raw, keys in self.each(role, keys_for):
            record: Any = read_record(self._audit, raw, kind, keys, where)
            if record and self.keep(found, record.digest, record, where):
                at = record.retracted_at if isinstance(record, Retraction) else record.created_at
                self._audit.signed(record.signer_key_id, at)
        return found

    def each(self, role: str, keys_for: _KeysFor) -> Iterator[tuple[str, bytes, Keys]]:
        """The parts that are at hand and of a known version, with the keys that may sign each."""
        parts = self._bundle.parts(role)
        for number, part in enumerate(parts, 1):
            where = role.replace("-", " ") + (f" {number}" if len(parts) > 1 else "")
            if (raw := self._bundle.read(part)) is None:
                continue
            glance = _glance(raw)
            if _is_later_version(glance.schema_version, _SCHEMAS.get(role, [])):
                problem = f"has the schema {glance.schema_version[:80]!r}"
                self._audit.add("version-unsupported", where, problem)
            elif (keys := keys_for(glance, where)) is not None:
                yield where, raw, keys

    def keep(self, found: dict[str, Any], digest: str, record: object, where: str) -> bool:
        is_new = found.setdefault(digest, record) is record
        if not is_new:
            self._audit.add("record-repeated", where, "is in the bundle twice")
        return is_new


def _glance(raw: bytes) -> _Glance:
    try:
        return msgspec.json.decode(raw, type=_Glance)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _Glance()


def _is_later_version(schema: str, known: list[str]) -> bool:
    name = known[0].partition("/")[0] if known else None
    return schema not in known and re.fullmatch(rf"{name}/\d+\.\d+", schema) is not None


def _read_decision(
    audit: Audit, raw: bytes, keys: Keys, records: Records, where: str
) -> outcomes.VerificationDecision | None:
    """A decision that every verifier of its profile signed. Anyone can strip a signature."""
    decision: outcomes.VerificationDecision | str = (
        DECISION.decode(raw) if len(raw) <= audit.limits.record_bytes else ""
    )
    if isinstance(decision, str):
        explain_unreadable(audit, raw, decision, DECISION, lambda _: {}, where)
        return None
    payload = encode(members_of(decision, without=("digest", "verifier_signatures")))
    signed_bytes = message(decision.domain(), payload)
    bindings = records.profiles[decision.profile_digest].verifier_bindings
    signatures = decision.verifier_signatures
    due = sorted((one.verifier_key_id, one.verifier_subject_id) for one in bindings)
    if [(one.verifier_key_id, one.verifier_subject_id) for one in signatures] != due:
        audit.add("signature-invalid", where, "is not signed by just the verifiers of its profile")
    elif sha256(signed_bytes).hexdigest() != decision.digest or not all(
        one.verifier_key_id in keys
        and holds(from_base64url(one.signature) + signed_bytes, keys[one.verifier_key_id])
        for one in signatures
    ):
        audit.add("signature-invalid", where, "does not match its digest and signatures")
    elif not is_foreign(audit, decision.work_order_digest, where):
        for signature in signatures:
            audit.signed(signature.verifier_key_id, decision.decided_at)
        return decision
    return None
