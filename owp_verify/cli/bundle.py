"""owp-bundle"""

import sys
from importlib import import_module

# A run imports only the module of its own verb, which keeps the start of a hook call short.
VERBS_BY_MODULE = {
    "keys": ("keygen",),
    "order": ("order", "start"),
    "record": (
        "delegate",
        "revoke",
        "ask",
        "outcome",
        "read",
        "approve",
    ),
    "finish": ("check", "close", "status"),
    "decide": ("accept", "reject", "withdraw", "draft", "sign", "receive"),
    "hook": ("hook",),
    "proxy": ("proxy",),
    "worker": ("worker",),
    "imports": ("import",),
    "attach": ("attach",),
    "pack": ("pack",),
    "redact": ("redact", "merge"),
    "inspect": ("show", "extract"),
    "diff": ("diff",),
    "timestamp": ("timestamp",),
    "gate": ("gate",),
    "attest": ("attest",),
}


def owp_bundle() -> None:
    """Record an agent's work, and write and inspect evidence bundles.

    \b
    Examples:
      owp-bundle pack ledger.sqlite3 -o job.owp.tar
    """


def main() -> None:
    verb = sys.argv[1] if sys.argv[1:] else None
    try:
        _run(verb)
    except Exception as error:
        if verb != "hook":
            raise
        # Claude Code lets the tool run on any failure of a hook but exit 2.
        print(f"owp-bundle hook failed: {error!r}", file=sys.stderr)
        sys.exit(2)


def _run(verb: str | None) -> None:
    from owp_verify.cli.running import new_app, run

    app = new_app(owp_bundle.__doc__)
    app.callback()(owp_bundle)
    needed = [module for module, verbs in VERBS_BY_MODULE.items() if verb in verbs]
    for module in needed or VERBS_BY_MODULE:
        app.add_typer(import_module(f"owp_verify.cli.verbs.{module}").app)
    run(app, "owp-bundle")
