"""The verbs of owp-bundle, in the order of the workflow.

A run imports only the module of its own verb, which keeps the start of a hook call short.
"""

import gc
from importlib import import_module

import click

from owp_verify import __version__
from owp_verify.cli.program import OrderedGroup, completion_option

# Each verb, the module of owp_verify.cli.verbs that has `<verb>_command`, and its summary.
VERBS = {
    "keygen": ("keys", "Make the parties' keys and a trust file."),
    "order": ("order", "Write a work order to read and edit."),
    "start": ("order", "Sign a work order as its Maintainer, and start its job."),
    "delegate": ("grants", "Hand on a part of a grant."),
    "revoke": ("grants", "Revoke a grant, and all that were delegated from it."),
    "ask": ("record", "Record whether a call may go ahead."),
    "outcome": ("record", "Record how an allowed call ended."),
    "read": ("record", "Record whether the agent may use a document."),
    "approve": ("grants", "Let a call that needs an approval go ahead once."),
    "hook": ("hook", "Judge and record a Claude Code tool call."),
    "proxy": ("proxy", "Run an MCP server, and let only allowed calls reach it."),
    "worker": ("worker", "Hand a piece of work to a worker, and take its result."),
    "import": ("imports", "Record the calls of an unsigned log."),
    "attach": ("attach", "Record Readproof evidence as what the agent read."),
    "status": ("finish", "Show where a job stands, and what is still needed."),
    "check": ("check", "Run the required checks on the candidate, as a Verifier."),
    "close": ("finish", "End the job, with the workspace as its candidate."),
    "accept": ("decide", "Verify a closed job, and accept it."),
    "reject": ("decide", "Reject a closed job."),
    "withdraw": ("decide", "Take an acceptance back."),
    "draft": ("decide", "Write the job so far, for a party on another machine."),
    "sign": ("decide", "Verify a draft, and sign a decision on it."),
    "receive": ("decide", "Bring what another machine signed into the job."),
    "pack": ("pack", "Write a history as one bundle file."),
    "redact": ("redact", "Write a copy without some parts."),
    "merge": ("redact", "Join copies of one bundle that each lack some parts."),
    "timestamp": ("timestamp", "Prove that a bundle existed by some time."),
    "show": ("inspect", "Print what a bundle says, without verifying it."),
    "extract": ("inspect", "Write out the evidence and the files in a bundle."),
    "diff": ("diff", "Say whether two bundles agree or fork."),
    "gate": ("gate", "Verify that a bundle delivers the commit under review."),
    "attest": ("attest", "Verify a bundle, and sign the verdict as an attestation."),
}


class _LazyGroup(OrderedGroup):
    """Holds a summary for each verb, and fetches the real command when one is named."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "verify" and not ctx.resilient_parsing:
            ctx.fail("Verifying is a command of its own: owp-verify BUNDLE --key KEY")
        verb, command, rest = super().resolve_command(ctx, args)
        if verb:
            module = import_module(f"owp_verify.cli.verbs.{VERBS[verb][0]}")
            command = getattr(module, f"{verb}_command")
            gc.freeze()
        return verb, command, rest


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(verb, short_help=summary) for verb, (_, summary) in VERBS.items()],
)
@click.version_option(__version__, message="owp-bundle %(version)s", help="Print it and exit.")
@completion_option
def owp_bundle() -> None:
    """Record an agent's work, and write and inspect evidence bundles.

    A job goes through keygen, order, start, the agent's work, check, close and accept.
    owp-verify then gives the verdict.

    \b
    Examples:
      owp-bundle pack ledger.sqlite3 -o job.owp.tar
    """
