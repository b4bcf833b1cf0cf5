"""`owp-bundle timestamp`: ask an RFC 3161 authority for a timestamp, and add its reply."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.commands import App
from owp_verify.cli.file_options import (
    AllowedSecrets,
    BundleOutput,
    Force,
    LimitSettings,
)
from owp_verify.cli.printing import print_lines
from owp_verify.cli.verbs.inspect import BundleArgument, opened
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.producer.job.files import new_file
from owp_verify.producer.packing.pack import refuse_to_replace, write_bundle
from owp_verify.producer.packing.timestamp_request import request_for, with_reply
from owp_verify.trust import timestamps
from owp_verify.trust.trust_file import read_trust_file

timestamp_command = App()


@timestamp_command.callback()
def _describe() -> None:
    """Prove that a bundle existed by some time, with an RFC 3161 authority.

    \b
    Examples:
      owp-bundle timestamp request job.owp.tar -o job.tsq
      curl -H 'Content-Type: application/timestamp-query' --data-binary @job.tsq -o job.tsr "$TSA"
      owp-bundle timestamp attach job.owp.tar job.tsr -o stamped.owp.tar --trust trust.toml
    """


@timestamp_command.command("request")
def request_command(
    *,
    source: BundleArgument,
    output: BundleOutput,
    force: Force = False,
    limit: LimitSettings = None,
) -> None:
    """Write a request to send to an authority. It holds the bundle's id and nothing of the work."""
    refuse_to_replace([source], output)
    with opened(source, limit) as bundle:
        request, digest = request_for(bundle), timestamps.stamped_digest(bundle.manifest)
    with new_file(Path(output), overwrite=force) as file:
        file.write(request)
    print_lines([f"Wrote {output}, a request about sha256:{digest.hex()}"])


@timestamp_command.command("attach")
def attach_command(
    *,
    source: BundleArgument,
    reply_path: Annotated[
        Path, Argument(metavar="REPLY", readable=False, description="The authority's reply.")
    ],
    output: BundleOutput,
    trust: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            readable=False,
            description="Refuse a reply that no root in here vouches for.",
        ),
    ] = None,
    allow_secret: AllowedSecrets = None,
    force: Force = False,
    limit: LimitSettings = None,
) -> None:
    """Add the reply to a copy of the bundle, which has a new id."""
    refuse_to_replace([source, reply_path], output)
    with reply_path.open("rb") as file:
        reply = file.read(timestamps.REPLY_BYTES + 1)
    message = "The reply's signature was not checked; --trust does that."
    with opened(source, limit) as bundle:
        try:
            if len(reply) > timestamps.REPLY_BYTES:
                raise timestamps.Unproven(timestamps.TOO_LARGE)
            stamped = with_reply(bundle, reply)
            if trust is not None:
                authorities = read_trust_file(trust).authorities
                stamp = timestamps.proven(reply, timestamps.imprint(reply), authorities)
                message = f"It existed by {stamp.existed_by}, says {stamp.authority}."
        except timestamps.Unproven as reason:
            raise UsageError(f"cannot attach {reply_path}: {reason}") from None
        packed = write_bundle(
            stamped, output, allow_secrets=allow_secret or (), overwrite=force, copied_from=bundle
        )
    print_packed(packed, output)
    print_lines([message])
