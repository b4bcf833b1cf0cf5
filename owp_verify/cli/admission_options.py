"""What the hook, the proxy and the worker verbs share: a job's gate, and the rules on paths."""

from owp_verify.cli.job_options import holder_of, open_job
from owp_verify.cli.program import repeated
from owp_verify.producer.live.admission import Gate

path_rules_option = repeated(
    "--path",
    metavar="TOOL:ARGUMENT=read|write|none",
    help="What an MCP tool does with an argument. TOOL may end in *. Repeatable.",
)


def open_gate(job: str, keys: str, grant: str | None) -> Gate:
    """Requests are signed where the work order asks for that."""
    opened = open_job(job, keys)
    agent = holder_of(opened, keys, grant) if opened.order.level == "signed" else None
    return Gate(opened, grant=opened.acting_grant(grant).id, agent=agent, keys=keys)
