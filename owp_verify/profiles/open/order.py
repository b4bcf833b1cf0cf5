"""The work order: reading it, and the rules that it must keep by itself. SPEC 7.1."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.signatures.signing import key_id
from bundle_format.values import from_base64url
from bundle_format.wire import open_order as wire
from bundle_format.wire import open_v2
from owp_verify.profiles.open.own_records import count_signature
from owp_verify.profiles.open.versions import V1, Version, version_of
from owp_verify.replay.context import Context
from owp_verify.replay.grants import Grant
from owp_verify.replay.records import Keys
from owp_verify.replay.roots import matches
from owp_verify.replay.work_order import keys_by_id, read_work_order
from owp_verify.verdict import Order, Party

LEVELS = ("signed", "observed", "imported")
_SINGLE_ROLES = ("maintainer", "manager", "sidecar")
_MACHINE_ROLES = ("manager", "developer", "sidecar")  # these sign with plain Ed25519 keys
# These do, check and record the work, so none of them may be anyone else as well.
_EXCLUSIVE_ROLES = ("developer", "verifier", "sidecar")


class Terms:
    """A valid work order, indexed for replay."""

    def __init__(self, order: wire.WorkOrder) -> None:
        self.order = order
        self.keys = keys_by_id(party.public_key for party in order.parties)
        self.key_of = {party.name: _key_id(party) for party in order.parties}
        self.name_of = {key: name for name, key in self.key_of.items()}
        self.version = version_of(order)
        self.maintainer, self.manager, self.sidecar = (
            self.key_of[self.names_of(role)[0]] for role in _SINGLE_ROLES
        )
        self.developers = {name: self.key_of[name] for name in self.names_of("developer")}
        self.verifiers = {self.key_of[name] for name in self.names_of("verifier")}
        self.acceptors = {self.key_of[name] for name in self.names_of("acceptor")}
        self.acceptances = order.acceptances if isinstance(order, open_v2.WorkOrder) else 1
        self.checks = {check.name: check for check in order.checks}
        self.slots = {slot.name: slot for slot in order.slots}
        self.admitted_levels = LEVELS[: LEVELS.index(order.level) + 1]
        self.price_of = lru_cache(maxsize=1024)(self._price_of)
        self.rules_for = lru_cache(maxsize=1024)(self._rules_for)

    def names_of(self, role: str) -> list[str]:
        """The names of the parties in a role."""
        return [party.name for party in self.order.parties if party.role == role]

    def root_grant(self) -> Grant:
        """The Manager's grant, which has everything that the work order allows."""
        order = self.order
        return Grant(
            id=wire.ROOT_GRANT,
            parent=None,
            holder=self.manager,
            tools=order.tools,
            read_roots=order.read_roots,
            write_roots=order.write_roots,
            quotas={quota.name: quota.limit for quota in order.quotas},
            valid_from=order.issued_at,
            expires_at=order.deadline,
            may_delegate=True,
        )

    def _price_of(self, tool: str) -> tuple[dict[str, int], bool]:
        """The quotas that a call of this tool costs, and whether it needs an approval."""
        cost = {quota.name: 1 for quota in self.order.quotas if matches(quota.tools, tool)}
        return cost, matches(self.order.approval_tools, tool)

    def _rules_for(self, document: str) -> list[wire.DocumentRule]:
        return [rule for rule in self.order.documents if matches((rule.names,), document)]


def read_order(
    bundle: Bundle, context: Context, version: Version, part: Part | None = None
) -> Terms | None:
    """Read and check a work order, and add it and its parties to the context."""
    order = read_work_order(bundle, context, version.work_order, _keys_in, _problems, part)
    if order is None:
        return None
    known = {(party.role, party.key_id) for party in context.parties}
    parties = (Party(role=p.role, name=p.name, key_id=_key_id(p)) for p in order.parties)
    context.parties += [party for party in parties if (party.role, party.key_id) not in known]
    context.open_roles = () if version is V1 else ("acceptor", "verifier")
    count_signature(context, order, "maintainer", order.issued_at)
    terms = Terms(order)
    context.order = Order(
        digest=order.digest,
        objective=order.objective,
        repository=order.repository,
        base_commit=order.base.commit,
        write_roots=order.write_roots,
        issued_at=order.issued_at,
        deadline=order.deadline,
        acceptances=terms.acceptances,
        check_commands=[check.command for check in order.checks],
    )
    return terms


class OrderFault(NamedTuple):
    """A rule that a work order breaks: in which member, what is wrong, and how to fix it."""

    member: str
    problem: str
    fix: str


def order_faults(order: wire.WorkOrder) -> Iterator[OrderFault]:
    """Every rule of SPEC 7.1 that the work order breaks."""
    for problem in _party_problems(order):
        fix = "give each role a [[parties]] table, with a key of its own"
        yield OrderFault("parties", problem, fix)
    for member in ("parties", "quotas", "checks", "slots"):
        names = [table.name for table in getattr(order, member)]
        if len(set(names)) < len(names):
            problem = f"two of its {member} have the same name"
            yield OrderFault(member, problem, "give each its own `name`")
    if order.issued_at >= order.deadline:
        problem = "its deadline is not after its issue"
        yield OrderFault("deadline", problem, "set a time that is still to come")
    verifiers = sum(party.role == "verifier" for party in order.parties)
    for check in order.checks:
        if check.verifiers > verifiers:
            problem = f"the check {check.name} needs more verifiers than the {verifiers} named"
            fix = "lower `verifiers`, or add a [[parties]] table for another verifier"
            yield OrderFault("checks", problem, fix)
        if check.control and not (check.control.revert or check.control.replace):
            problem = f"the control of the check {check.name} changes nothing"
            yield OrderFault("checks", problem, "give it `revert` or `replace`, or leave it out")


def _party_problems(order: wire.WorkOrder) -> Iterator[str]:
    roles = Counter[str](party.role for party in order.parties)
    for role in _SINGLE_ROLES:
        if roles[role] != 1:
            yield f"it needs exactly one {role}, and has {roles[role]}"
    if not isinstance(order, open_v2.WorkOrder):
        if roles["acceptor"] != 1:
            yield f"it needs exactly one acceptor, and has {roles['acceptor']}"
    elif order.acceptances > len({p.public_key for p in order.parties if p.role == "acceptor"}):
        yield f"it needs {order.acceptances} acceptance(s), and names fewer acceptors' keys"
    if not roles["developer"]:
        yield "it names no developer"
    holders = Counter(party.public_key for party in order.parties)
    for party in order.parties:
        if party.role in _EXCLUSIVE_ROLES and holders[party.public_key] > 1:
            yield f"the {party.role} {party.name} shares a key with another party"
        if party.role in _MACHINE_ROLES and not _key_id(party).startswith("ed25519:"):
            yield f"the {party.role} {party.name} needs an Ed25519 key"
        if party.role == "maintainer" and _key_id(party) != order.signer_key_id:
            yield "it is not signed by its maintainer"


def _problems(order: wire.WorkOrder) -> list[str]:
    return [fault.problem for fault in order_faults(order)]


def _key_id(party: wire.PartyKey) -> str:
    return key_id(from_base64url(party.public_key))


def _keys_in(order: Any) -> Keys:
    return keys_by_id(party["public_key"] for party in order["parties"])
