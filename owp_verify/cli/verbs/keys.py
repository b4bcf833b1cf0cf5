"""`owp-bundle keygen`: make or adopt the parties' keys."""

from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.producer.job.key_folder import TRUST_FILE, adopt_key, make_keys
from owp_verify.producer.job.private_keys import ask_passphrase
from owp_verify.reports.escaping import escape


def keygen_command(
    *,
    keys: Annotated[str, Argument(metavar="KEYS", description="A folder outside the workspace.")],
    parties: Annotated[
        list[str] | None,
        Argument(metavar="[PARTY]...", description="A role, with any suffix. Default: each role."),
    ] = None,
    encrypt: Annotated[
        bool,
        Option("--encrypt", description="Ask for a passphrase, or take it from OWP_PASSPHRASE."),
    ] = False,
    existing: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FILE",
            description="Use this OpenSSH or PEM key. A public one can sign through ssh-agent.",
        ),
    ] = None,
) -> None:
    """Make the parties' keys, and a trust file of their public keys.

    \b
    Examples:
      owp-bundle keygen ~/keys
      owp-bundle keygen ~/keys developer-2 verifier-ci
      owp-bundle keygen ~/keys acceptor --encrypt
      owp-bundle keygen ~/keys maintainer --from ~/.ssh/id_ed25519
      owp-bundle keygen ~/keys acceptor-2 --from ~/.ssh/id_ecdsa_sk.pub
    """
    names = [party.lower() for party in parties or ()]
    if existing is None:
        names = make_keys(keys, names, _new_passphrase() if encrypt else None)
    elif len(names) == 1 and not encrypt:
        adopt_key(keys, names[0], existing)
    else:
        raise UsageError("--from takes one party's name, and leaves the key's passphrase as it is")
    print(escape(f"{keys} now has keys for {', '.join(names)}"))
    print(escape(f"Share {TRUST_FILE} and the .pub files; the .key files are private."))


def _new_passphrase() -> str:
    passphrase = ask_passphrase("A passphrase for the new keys")
    if not passphrase or passphrase != ask_passphrase("The same again"):
        raise UsageError("the passphrases are empty or differ, so no key was made")
    return passphrase
