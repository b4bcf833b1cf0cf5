"""The verbs of owp-bundle, grouped as `--help` shows them.

To add a verb, write its function in cli/verbs/, import the module here and add a `Verb` to PANELS.
The imports are lazy, so a run loads only the module of its own verb.
"""

import gc
from collections.abc import Callable
from typing import Any, NamedTuple

from typer.core import TyperCommand
from typer.main import get_command

from owp_verify.cli.commands import App, Group, ShowCompletion, Version
lazy from owp_verify.cli.verbs import (
    attach,
    attest,
    audit,
    check,
    decide,
    diff,
    export,
    finish,
    gate,
    grants,
    hook,
    imports,
    init,
    inspect,
    keys,
    order,
    pack,
    proxy,
    push,
    record,
    redact,
    review,
    run,
    timestamp,
    worker,
)


class Verb(NamedTuple):
    """One verb of owp-bundle."""

    name: str
    load: Callable[[], Callable[..., Any]]  # returns its function, or an App for a group of verbs
    summary: str


# The everyday verbs come first.
PANELS = {
    "Work as a team": [
        Verb("init", lambda: init.init_command, "Say who is trusted, and set up the gate."),
        Verb("run", lambda: run.app, "Do one round of work: order, agent, checks and close."),
        Verb("push", lambda: push.push_command, "Publish the branch and its evidence."),
        Verb("review", lambda: review.review_command, "Look at a branch, and sign a decision."),
        Verb("gate", lambda: gate.gate_command, "Verify the change under review, in CI."),
        Verb("audit", lambda: audit.audit_command, "Account for every commit in a range."),
        Verb("export", lambda: export.export_command, "Write the bundle of a branch or commit."),
    ],
    "Run a job": [
        Verb("keygen", lambda: keys.keygen_command, "Make the parties' keys and a trust file."),
        Verb("order", lambda: order.order_command, "Write a work order to read and edit."),
        Verb(
            "start",
            lambda: order.start_command,
            "Sign a work order as its Maintainer, and start its job.",
        ),
        Verb(
            "status",
            lambda: finish.status_command,
            "Show where a job stands, and what is still needed.",
        ),
        Verb(
            "check",
            lambda: check.check_command,
            "Run the required checks on the candidate, as a Verifier.",
        ),
        Verb(
            "close",
            lambda: finish.close_command,
            "End the job, with the workspace as its candidate.",
        ),
        Verb("accept", lambda: decide.accept_command, "Verify a closed job, and accept it."),
        Verb("reject", lambda: decide.reject_command, "Reject a closed job."),
        Verb("withdraw", lambda: decide.withdraw_command, "Take an acceptance back."),
    ],
    "Record the agent's work": [
        Verb("hook", lambda: hook.hook_command, "Judge and record a Claude Code tool call."),
        Verb("proxy", lambda: proxy.app, "Run an MCP server, and let only allowed calls reach it."),
        Verb("import", lambda: imports.import_command, "Record the calls of an unsigned log."),
        Verb("ask", lambda: record.ask_command, "Record whether a call may go ahead."),
        Verb("outcome", lambda: record.outcome_command, "Record how an allowed call ended."),
        Verb("read", lambda: record.read_command, "Record whether the agent may use a document."),
        Verb(
            "attach",
            lambda: attach.attach_command,
            "Record Readproof evidence as what the agent read.",
        ),
        Verb(
            "worker",
            lambda: worker.worker_command,
            "Hand a piece of work to a worker, and take its result.",
        ),
    ],
    "Change what is allowed": [
        Verb("delegate", lambda: grants.delegate_command, "Hand on a part of a grant."),
        Verb(
            "revoke",
            lambda: grants.revoke_command,
            "Revoke a grant, and all that were delegated from it.",
        ),
        Verb(
            "approve",
            lambda: grants.approve_command,
            "Let a call that needs an approval go ahead once.",
        ),
    ],
    "Sign on another machine": [
        Verb(
            "draft",
            lambda: decide.draft_command,
            "Write the job so far, for a party on another machine.",
        ),
        Verb("sign", lambda: decide.sign_command, "Verify a draft, and sign a decision on it."),
        Verb(
            "receive",
            lambda: decide.receive_command,
            "Bring what another machine signed into the job.",
        ),
    ],
    "Write bundles": [
        Verb("pack", lambda: pack.pack_command, "Write a history as one bundle file."),
        Verb("redact", lambda: redact.redact_command, "Write a copy without some parts."),
        Verb(
            "merge",
            lambda: redact.merge_command,
            "Join copies of one bundle that each lack some parts.",
        ),
        Verb(
            "timestamp",
            lambda: timestamp.timestamp_command,
            "Prove that a bundle existed by some time.",
        ),
    ],
    "Read and verify bundles": [
        Verb(
            "show", lambda: inspect.show_command, "Print what a bundle says, without verifying it."
        ),
        Verb(
            "extract",
            lambda: inspect.extract_command,
            "Write out the evidence and the files in a bundle.",
        ),
        Verb("diff", lambda: diff.diff_command, "Say whether two bundles agree or fork."),
        Verb(
            "attest",
            lambda: attest.attest_command,
            "Verify a bundle, and sign the verdict as an attestation.",
        ),
    ],
}
VERBS = frozendict({verb.name: verb for verbs in PANELS.values() for verb in verbs})


class _LazyGroup(Group):
    """Lists the verbs by their summaries, and loads a verb only when it is named."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for panel, verbs in PANELS.items():
            for name, _, summary in verbs:
                self.add_command(TyperCommand(name, short_help=summary, rich_help_panel=panel))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        if args[0] == "verify" and not ctx.resilient_parsing:
            ctx.fail("Verifying is a command of its own: owp-verify BUNDLE --key KEY")
        name, command, rest = super().resolve_command(ctx, args)
        if name:
            verb = VERBS[name].load()
            command = get_command(verb if isinstance(verb, App) else App.of(verb))
            gc.freeze()  # the modules that were just loaded hold no garbage
        return name, command, rest


app = App(cls=_LazyGroup)


@app.callback()
def owp_bundle(version: Version = False, show_completion: ShowCompletion = None) -> None:
    """Record an agent's work, and write and inspect evidence bundles.

    A job goes through keygen, order, start, the agent's work, check, close and accept.
    owp-verify then gives the verdict.

    \b
    Examples:
      owp-bundle pack ledger.sqlite3 -o job.owp.tar
    """
