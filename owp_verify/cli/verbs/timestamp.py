"""owp-bundle timestamp"""

from pathlib import Path

import click

from bundle_format.errors import UsageError
from owp_verify.cli.file_options import allow_secret_option, force_option
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import OrderedGroup, Repeated, limit_option, option, output_option
from owp_verify.cli.verbs.inspect import bundle_argument, opened
from owp_verify.cli.verbs.pack import print_packed
from owp_verify.producer.job.files import new_file
from owp_verify.producer.packing.pack import refuse_to_replace, write_bundle
from owp_verify.producer.packing.timestamp_request import request_for, with_reply
from owp_verify.trust import timestamps
from owp_verify.trust.trust_file import read_trust_file

file_output_option = output_option(required=True, help="The file to write.")


@click.group(cls=OrderedGroup)
def timestamp_command() -> None:
    """Prove that a bundle existed by some time, with an RFC 3161 authority.

    \b
    Examples:
      owp-bundle timestamp request job.owp.tar -o job.tsq
      curl -H 'Content-Type: application/timestamp-query' --data-binary @job.tsq -o job.tsr "$TSA"
      owp-bundle timestamp attach job.owp.tar job.tsr -o stamped.owp.tar --trust trust.toml
    """


@timestamp_command.command()
@bundle_argument
@file_output_option
@force_option
@limit_option
def request_command(source: str, output: str, force: bool, limit: Repeated) -> None:
    """Write a request to send to an authority. It holds the bundle's id and nothing of the work."""
    refuse_to_replace([source], output)
    with opened(source, limit) as bundle:
        request, digest = request_for(bundle), timestamps.stamped_digest(bundle.manifest)
    with new_file(Path(output), overwrite=force) as file:
        file.write(request)
    print_lines([f"Wrote {output}, a request about sha256:{digest.hex()}"])


@timestamp_command.command()
@bundle_argument
@click.argument(
    "reply_path", metavar="REPLY", type=click.Path(path_type=Path), help="The authority's reply."
)
@file_output_option
@option(
    "--trust",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Refuse a reply that no root in here vouches for.",
)
@allow_secret_option
@force_option
@limit_option
def attach_command(
    source: str,
    reply_path: Path,
    output: str,
    trust: Path | None,
    allow_secret: Repeated,
    force: bool,
    limit: Repeated,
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
