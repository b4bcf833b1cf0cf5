"""Whose word the caller takes. A key is trusted for a role, and only the caller can say so."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from bundle_format.errors import UsageError
from bundle_format.public_keys import resolve_key
from owp_verify.codes.code import WORK
from owp_verify.replay.audit import Audit
from owp_verify.verdict import Claim, Party

ROLES = ("maintainer", "manager", "developer", "verifier", "sidecar", "acceptor")
_NO_TIMESTAMP = "and no trusted timestamp shows this to be older"


class TrustedKey(Struct, frozen=True, kw_only=True):
    role: str | None  # None for an entry that only revokes
    key_id: str
    public_key: bytes | None = None
    name: str | None = None
    valid_from: str | None = None
    valid_until: str | None = None
    revoked_at: str | None = None


class Authority(Struct, frozen=True):
    """A timestamp authority."""

    name: str
    roots: bytes  # certificates as PEM


class Trust(Struct, frozen=True):
    keys: tuple[TrustedKey, ...] = ()
    at: str | None = None  # the caller's present; no clock is read in its place
    authorities: tuple[Authority, ...] = ()


def parse_key(given: str) -> TrustedKey:
    """`[ROLE=]KEY`, as on the command line."""
    prefix, equals, rest = given.partition("=")
    role = prefix.strip().lower()
    if not equals or role not in ROLES:
        if rest and role.isalpha() and len(role) < 20:
            raise UsageError(f"{prefix!r} is not a role; the roles are {', '.join(ROLES)}")
        role, rest = "maintainer", given
    key_id, public_key = resolve_key(rest)
    return TrustedKey(role=role, key_id=key_id, public_key=public_key)


def weigh(audit: Audit, trust: Trust, *, order_is_pinned: bool, id_is_pinned: bool) -> None:
    """Establish `intact` if the signatures rest on something that the caller trusts."""
    for party in audit.parties:
        _weigh_party(audit, trust, party)
    named = {key.role for key in trust.keys}
    for role in ROLES:
        if audit.parties and role in named and all(party.role != role for party in audit.parties):
            audit.add(
                "key-untrusted", "keys", f"you named a {role} key, and the bundle has no {role}"
            )
    maintainers = [party for party in audit.parties if party.role == "maintainer"]
    if order_is_pinned or any(party.trusted for party in maintainers):
        audit.establish(Claim.INTACT)
        return
    if id_is_pinned:
        audit.establish(Claim.INTACT)
    if maintainers and "maintainer" not in named:
        audit.add(
            "no-anchor",
            "work order",
            "no key of yours vouches for it; if its Maintainer's key is the right one, "
            f"pass --key {maintainers[0].key_id}",
            claims=WORK if id_is_pinned else None,
        )


def _weigh_party(audit: Audit, trust: Trust, party: Party) -> None:
    where = f"{party.role} key"
    signing = audit.signings.get(party.key_id)
    party.signed = signing.count if signing else 0
    for_role = [key for key in trust.keys if key.role == party.role]
    entries = [key for key in for_role if key.key_id == party.key_id]
    if entries:
        party.trusted, party.trusted_as = True, entries[0].name
    elif for_role:
        audit.add("key-untrusted", where, f"{party.key_id} is not a {party.role} key that you gave")
    if signing:
        times = (signing.first, signing.last, audit.existed_by)
        for code, problem in key_faults(trust, party.role, party.key_id, *times):
            audit.add(code, where, f"{party.key_id} {problem}")


def key_faults(
    trust: Trust, role: str, key_id: str, first: str, last: str, proven: str | None
) -> Iterator[tuple[str, str]]:
    """Why records dated `first` to `last`, and timestamped at `proven`, do not count for a key."""
    entries = [key for key in trust.keys if key.key_id == key_id]
    periods = [key for key in entries if key.role == role]
    faults = [_period_fault(key, first, last, proven, trust.at) for key in periods]
    if faults and all(faults):
        yield "key-out-of-period", str(faults[0])
    revoked_at = _earliest(key.revoked_at for key in entries)
    # Whoever stole a key can write any date with it, so only a timestamp counts here.
    if revoked_at and not (proven and proven < revoked_at):
        yield "key-revoked", f"was revoked at {revoked_at}, {_NO_TIMESTAMP}"


def _period_fault(
    key: TrustedKey, first: str, last: str, proven: str | None, now: str | None
) -> str | None:
    if key.valid_from and first < key.valid_from:
        return f"signed at {first}, before its period began at {key.valid_from}"
    if key.valid_until is None:
        return None
    if last > key.valid_until:
        return f"signed at {last}, after its period ended at {key.valid_until}"
    existed_by = _earliest([now, proven])
    if existed_by is None:
        return f"is valid until {key.valid_until}; say that this is still to come with --at now"
    if existed_by > key.valid_until:
        return f"expired at {key.valid_until}, {_NO_TIMESTAMP}"
    return None


def _earliest(times: Iterable[str | None]) -> str | None:
    return min(filter(None, times), default=None)
