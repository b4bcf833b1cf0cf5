"""A round's work order: the team's policy, the user's objective, and keys made for the round."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer, key_id
from bundle_format.values import to_base64url, to_time
from owp_verify.credentials import mask_text
from owp_verify.producer.job.user_key import locate_user_key
from owp_verify.producer.live.adapters import adapter_for
from owp_verify.producer.orders import CheckDraft, OrderDraft, PartyDraft
from owp_verify.producer.rounds.project import Project
from owp_verify.repository.team_trust import DEFAULT_TRUST

OBJECTIVE = "objective"  # what --allow-secret calls it
_ROUND_SECONDS = 7 * 24 * 3600


class Request(NamedTuple):
    """What the user asked `run` for."""

    objective: str
    command: Sequence[str] = ()  # the agent's; none for the user's own work
    write_roots: Sequence[str] = (".",)
    read_roots: Sequence[str] = ()  # besides the repository and the toolchain's libraries
    approval_tools: Sequence[str] = ()
    allow_secrets: Sequence[str] = ()  # parts of the bundle, after a false alarm
    unconfined: bool = False


class RoundKeys(NamedTuple):
    """The user's key, and the four keys that exist only in this process's memory."""

    maintainer: Signer
    manager: Signer
    developer: Signer
    sidecar: Signer
    verifier: Signer

    @classmethod
    def make(cls, maintainer: Signer) -> Self:
        """Make the keys for one round."""
        return cls(maintainer, *(Signer(os.urandom(32)) for _ in range(4)))


def maintainer_key(project: Project) -> Signer:
    """Load the user's key, which the trust file has to list as a Maintainer's."""
    key = locate_user_key(project.checkout.top, project.trust, "maintainer")
    if key_id(key.public_key) not in project.policy.maintainers:
        raise UsageError(
            f"your signing key is not a Maintainer's in {DEFAULT_TRUST} on {project.target.name}, "
            "so its orders would not count; have it added there, or set git's user.signingkey"
        )
    return key.signer()


def draft_round(project: Project, request: Request, keys: RoundKeys) -> OrderDraft:
    """Write the work order for a round that starts at HEAD."""
    adapter = adapter_for(request.command) if request.command else None
    parties = [
        PartyDraft(role, to_base64url(signer.public_key), role)
        for role, signer in keys._asdict().items()
    ]
    commands = "\n".join(word for command in project.policy.checks for word in command)
    # The team has reviewed the checks, and its repository shows them already.
    allowed = [] if mask_text(commands) == commands else ["checks"]
    if OBJECTIVE in request.allow_secrets:
        allowed.append(OBJECTIVE)
    elif mask_text(request.objective) != request.objective:
        raise UsageError(
            "the objective holds what looks like a credential, and every bundle would carry it; "
            f"after a false alarm, pass --allow-secret {OBJECTIVE}"
        )
    return OrderDraft(
        objective=request.objective,
        workspace=str(project.checkout.top),
        base="HEAD",
        deadline=to_time(int(time.time()) + _ROUND_SECONDS),
        read_roots=[".", *request.read_roots, *(adapter.read_roots(os.environ) if adapter else ())],
        write_roots=list(request.write_roots),
        approval_tools=list(request.approval_tools),
        parties=[*parties, *_acceptors(project)],
        acceptances=project.policy.acceptances,
        checks=[
            CheckDraft("tests" if number == 1 else f"tests-{number}", list(command))
            for number, command in enumerate(project.policy.checks, 1)
        ],
        allow_secrets=allowed,
    )


def _acceptors(project: Project) -> Iterator[PartyDraft]:
    acceptors = sorted(project.policy.acceptors)
    if len(acceptors) < project.policy.acceptances:
        raise UsageError(
            f"the policy needs {project.policy.acceptances} acceptance(s), and the trust file "
            f"lists {len(acceptors)} Acceptor(s)"
        )
    for number, acceptor in enumerate(acceptors, 1):
        key = to_base64url(project.trust.public_keys[acceptor])
        yield PartyDraft("acceptor", key, f"acceptor-{number}")
