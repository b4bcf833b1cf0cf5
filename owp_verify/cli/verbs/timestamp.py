"""owp-bundle timestamp"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bundle_format.errors import UsageError
from owp_verify import timestamps
from owp_verify.cli.verbs.inspect import BundleArgument, opened, print_lines
from owp_verify.cli.verbs.pack import AllowSecret, Force, Limit, print_packed
from owp_verify.producer.files import new_file
from owp_verify.producer.pack import refuse_to_replace, write_bundle
from owp_verify.producer.stamping import request_for, with_reply
from owp_verify.trust_file import read_trust_file

app = typer.Typer()
timestamp_app = typer.Typer()
app.add_typer(timestamp_app, name="timestamp")

Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")]


@timestamp_app.callback()
def timestamp_command() -> None:
    """Prove that a bundle existed by some time, with an RFC 3161 authority.

    \b
    Examples:
      owp-bundle timestamp request job.owp.tar -o job.tsq
      curl -H 'Content-Type: application/timestamp-query' --data-binary @job.tsq -o job.tsr "$TSA"
      owp-bundle timestamp attach job.owp.tar job.tsr -o stamped.owp.tar --trust trust.toml
    """


@timestamp_app.command("request")
def request_command(
    source: BundleArgument, output: Output, force: Force = False, limit: Limit = None
) -> None:
    """Write a request to send to an authority. It holds the bundle's id and nothing of the work."""
    refuse_to_replace([source], output)
    with opened(source, limit) as bundle:
        request, digest = request_for(bundle), timestamps.stamped_digest(bundle.manifest)
    with new_file(Path(output), overwrite=force) as file:
        file.write(request)
    print_lines([f"Wrote {output}, a request about sha256:{digest.hex()}"])


@timestamp_app.command("attach")
def attach_command(
    source: BundleArgument,
    reply_path: Annotated[Path, typer.Argument(metavar="REPLY", help="The authority's reply.")],
    output: Output,
    trust: Annotated[
        Path | None, Option(metavar="FILE", help="Refuse a reply that no root in here vouches for.")
    ] = None,
    allow_secret: AllowSecret = None,
    force: Force = False,
    limit: Limit = None,
) -> None:
    """Add the reply to a copy of the bundle, which has a new id."""
    refuse_to_replace([source, reply_path], output)
    with reply_path.open("rb") as file:
        reply = file.read(timestamps.REPLY_BYTES + 1)
    said = "The reply's signature was not checked; --trust does that."
    with opened(source, limit) as bundle:
        try:
            if len(reply) > timestamps.REPLY_BYTES:
                raise timestamps.Unproven(timestamps.TOO_LARGE)
            stamped = with_reply(bundle, reply)
            if trust is not None:
                authorities = read_trust_file(trust).authorities
                stamp = timestamps.proven(reply, timestamps.imprint(reply), authorities)
                said = f"It existed by {stamp.existed_by}, says {stamp.authority}."
        except timestamps.Unproven as reason:
            raise UsageError(f"cannot attach {reply_path}: {reason}") from None
        packed = write_bundle(
            stamped, output, allow_secrets=allow_secret or (), overwrite=force, copied_from=bundle
        )
    print_packed(packed, output)
    print_lines([said])
