"""What the hook, the proxy and the worker verbs share: whose grant acts, and with which keys."""

from owp_verify.cli.job_options import open_job, signer_for
from owp_verify.cli.running import option, repeated
from owp_verify.producer.attachments.gate import Gate

grant_option = option(
    "--grant", metavar="ID", help="The grant that acts. Default: the only developer's."
)
path_rules_option = repeated(
    "--path",
    metavar="TOOL:ARGUMENT=read|write|none",
    help="What an MCP tool does with an argument. TOOL may end in *. Repeatable.",
)


def open_gate(job: str, keys: str, grant: str | None) -> Gate:
    """Requests are signed where the work order asks for that."""
    opened, agent = open_job(job, keys), None
    acting = opened.acting_grant(grant)
    if opened.order.level == "signed":
        agent = signer_for(opened, keys, opened.terms.name_of[acting.holder])
    return Gate(opened, grant=acting.id, agent=agent, keys=keys)
