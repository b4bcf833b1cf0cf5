"""The keys that the caller trusts, and checking a bundle's signers against them. SPEC 4, step 7.

A key is trusted for a role. Only the caller can say so; nothing in a bundle can.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct, structs

from bundle_format.errors import UsageError
from bundle_format.signatures.ed25519 import KEY_BYTES
from bundle_format.signatures.public_keys import resolve_key
from owp_verify.codes import WORK
from owp_verify.replay.context import Context
from owp_verify.replay.policy import Policy
from owp_verify.verdict import Claim, Party

ROLES = ("maintainer", "manager", "developer", "verifier", "sidecar", "acceptor")
_NO_TIMESTAMP = "and no trusted timestamp shows this to be older"


class TrustedKey(Struct, frozen=True, kw_only=True):
    """One key in one role, from the trust file or the command line."""

    role: str | None  # None for an entry that only revokes
    key_id: str
    public_key: bytes | None = None
    name: str | None = None
    valid_from: str | None = None
    valid_until: str | None = None
    revoked_at: str | None = None
    left: str | None = None  # the evidence branch's tip when the key's person left
    is_filed: bool = True  # False if it is not from the trust file, so no policy counts it


class Authority(Struct, frozen=True):
    """A timestamp authority."""

    name: str
    roots: bytes  # certificates as PEM
    valid_from: str | None = None
    valid_until: str | None = None


class Trust(Struct, frozen=True, dict=True):
    """All that the caller trusts: keys, timestamp authorities and the team's policy."""

    keys: tuple[TrustedKey, ...] = ()
    at: str | None = None  # the caller's present; no clock is read in its place
    authorities: tuple[Authority, ...] = ()
    policy: Policy | None = None

    def as_of(self, present: str | None) -> Trust:
        """Return this trust at another present time, with the keys that count at that time."""
        moved = structs.replace(self, at=present)
        if self.policy is None:
            return moved
        policy = structs.replace(
            self.policy,
            maintainers=moved.counting("maintainer"),
            acceptors=moved.counting("acceptor"),
            verifiers=None if self.policy.verifiers is None else moved.counting("verifier"),
        )
        return structs.replace(moved, policy=policy)

    def with_leavers(self, key_ids: Iterable[str]) -> Trust:
        """Return the trust in which these leavers' keys still count.

        The caller must know that what they signed is from before they left.
        """
        staying = set(key_ids)
        keys = (structs.replace(k, left=None) if k.key_id in staying else k for k in self.keys)
        return structs.replace(self, keys=tuple(keys)).as_of(self.at)

    def counting(self, role: str) -> frozenset[str]:
        """The trust file's keys in a role, but for those revoked, out of period or of leavers."""
        now, revoked = self.at, {key.key_id for key in self.keys if key.revoked_at}
        return frozenset(
            key.key_id
            for key in self.keys
            if key.is_filed
            and key.role == role
            and not (key.left or key.key_id in revoked)
            and (now is None or (key.valid_from or now) <= now <= (key.valid_until or now))
        )

    # These are cached, since an auditor's file may list thousands of keys, for as many bundles.
    @cached_property
    def leavers(self) -> Mapping[str, str]:
        """For each key whose person has left, the evidence branch's tip at that time."""
        return {key.key_id: key.left for key in self.keys if key.left}

    @cached_property
    def roles(self) -> set[str | None]:
        """The roles for which the caller named any key."""
        return {key.role for key in self.keys}

    @cached_property
    def public_keys(self) -> dict[str, bytes]:
        """Each key by its id, except those of which only the id was given."""
        return {key.key_id: key.public_key for key in self.keys if key.public_key}

    @cached_property
    def ed25519_keys(self) -> dict[str, bytes]:
        """The plain Ed25519 keys among `public_keys`. No other can sign a DSSE envelope."""
        return {name: key for name, key in self.public_keys.items() if len(key) == KEY_BYTES}

    @cached_property
    def entries_by_id(self) -> dict[str, list[TrustedKey]]:
        """Each key's entries. A key can be listed for several roles or periods."""
        entries: dict[str, list[TrustedKey]] = {}
        for key in self.keys:
            entries.setdefault(key.key_id, []).append(key)
        return entries


def parse_key(given: str) -> TrustedKey:
    """Read `[ROLE=]KEY`, as it is given on the command line."""
    prefix, equals, rest = given.partition("=")
    role = prefix.strip().lower()
    if not equals or role not in ROLES:
        if rest and role.isalpha() and len(role) < 20:
            raise UsageError(f"{prefix!r} is not a role; the roles are {', '.join(ROLES)}")
        role, rest = "maintainer", given
    key_id, public_key = resolve_key(rest)
    return TrustedKey(role=role, key_id=key_id, public_key=public_key, is_filed=False)


def apply_trust(
    context: Context, trust: Trust, *, order_is_pinned: bool, id_is_pinned: bool
) -> None:
    """Establish `intact` if the signatures rest on something that the caller trusts."""
    if context.order is None:
        # An envelope's signatures are independent, so one by a key that counts is enough.
        context.parties = [
            p for p in context.parties if _counts(context, trust, p)
        ] or context.parties
    for party in context.parties:
        _check_party(context, trust, party)
    named = trust.roles
    # A pinned id must not stand in for a named key where nothing is signed at all.
    shows_signers = context.parties or (
        id_is_pinned
        and all(Claim.INTACT not in finding.claims for finding in context.findings.listed)
    )
    for role in ROLES:
        is_needed = role in named and not (trust.policy and role in context.open_roles)
        if shows_signers and is_needed and all(party.role != role for party in context.parties):
            context.findings.add(
                "key-untrusted", "keys", f"you named a {role} key, and the bundle has no {role}"
            )
    maintainers = [party for party in context.parties if party.role == "maintainer"]
    if order_is_pinned or any(party.trusted for party in maintainers):
        context.findings.establish(Claim.INTACT)
        return
    if id_is_pinned:
        context.findings.establish(Claim.INTACT)
    if maintainers and "maintainer" not in named:
        context.findings.add(
            "no-anchor",
            "work order",
            "no key of yours vouches for it; if its Maintainer's key is the right one, "
            f"pass --key {maintainers[0].key_id}",
            claims=WORK if id_is_pinned else None,
        )


def drop_unbacked_accusations(context: Context, trust: Trust, *, order_is_pinned: bool) -> None:
    """Remove `actor` from findings that no trusted key backs.

    Otherwise a forged work order, or the thief of a revoked key, could accuse an honest party.
    """
    witnesses = [party for party in context.parties if party.role in ("maintainer", "sidecar")]
    is_backed = order_is_pinned or any(_counts(context, trust, party) for party in witnesses)
    doubted = {party.key_id for party in context.parties if any(_faults_of(context, trust, party))}
    if context.round > 1:
        doubted |= _unbacked_sidecars(context, trust, order_is_pinned=order_is_pinned)
    for index, finding in enumerate(context.findings.listed):
        if finding.actor == finding.signer:
            stands = is_backed or context.order is None or finding.signer in trust.entries_by_id
        else:
            stands = is_backed and finding.signer not in doubted
        if not stands:
            context.findings.listed[index] = structs.replace(finding, actor=None)


def _unbacked_sidecars(context: Context, trust: Trust, *, order_is_pinned: bool) -> set[str]:
    """The Sidecars whose rounds no trusted key backs. Anyone can add a round to an honest job.

    A backed order also backs the one that it names as its previous round.
    """
    counting = {(p.role, p.key_id) for p in context.parties if _counts(context, trust, p)}
    sidecars = {party.key_id for party in context.parties if party.role == "sidecar"}
    backed = {context.order.digest} if order_is_pinned and context.order else set()
    for one in reversed(context.open_rounds):
        order, sidecar = one.terms.order, one.terms.sidecar
        witnesses = {("maintainer", order.signer_key_id), ("sidecar", sidecar)}
        if order.digest in backed or witnesses & counting:
            sidecars.discard(sidecar)
            if order.previous:
                backed.add(order.previous.work_order)
    return sidecars


def is_unlisted(trust: Trust, role: str, key_id: str) -> bool:
    """Whether the caller named keys for this role, and this key is not among them."""
    return role in trust.roles and not _entries_for(trust, role, key_id)


def _check_party(context: Context, trust: Trust, party: Party) -> None:
    """Mark a party as trusted, or add a finding for each reason why its key does not count."""
    where = f"{party.role} key"
    signing = context.signings.get(party.key_id)
    party.signed = signing.count if signing else 0
    if entries := _entries_for(trust, party.role, party.key_id):
        party.trusted, party.trusted_as = True, entries[0].name
    elif party.role in context.open_roles and (trust.policy or not party.signed):
        return
    elif party.role in trust.roles:
        context.findings.add(
            "key-untrusted", where, f"{party.key_id} is not a {party.role} key that you gave"
        )
    for code, problem in _faults_of(context, trust, party):
        context.findings.add(code, where, f"{party.key_id} {problem}")


def _counts(context: Context, trust: Trust, party: Party) -> bool:
    is_named = bool(_entries_for(trust, party.role, party.key_id))
    return is_named and not any(_faults_of(context, trust, party))


def _faults_of(context: Context, trust: Trust, party: Party) -> Iterator[tuple[str, str]]:
    if signing := context.signings.get(party.key_id):
        times = (signing.first, signing.last, context.existed_by)
        yield from key_faults(trust, party.role, party.key_id, *times)


def _entries_for(trust: Trust, role: str, key_id: str) -> list[TrustedKey]:
    return [key for key in trust.entries_by_id.get(key_id, ()) if key.role == role]


def key_faults(
    trust: Trust, role: str, key_id: str, first: str, last: str, proven: str | None
) -> Iterator[tuple[str, str]]:
    """Yield a code and a message for each reason why a key's records do not count.

    The records are dated `first` to `last`, and a timestamp shows that they existed by `proven`.
    """
    if key_id in trust.leavers:
        name = next(key.name for key in trust.entries_by_id[key_id] if key.left)
        yield "key-untrusted", f"belongs to {name}, who has left"
    periods = _entries_for(trust, role, key_id)
    faults = [_period_fault(key, first, last, proven, trust.at) for key in periods]
    if faults and all(faults):
        yield "key-out-of-period", str(faults[0])
    revoked_at = _earliest(key.revoked_at for key in trust.entries_by_id.get(key_id, ()))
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
