"""Running an agent, a check or an MCP server with the user's tools but not the user's authority.

Pick a mechanism with `choose_mechanism`, and enter `confine_agent`, `confine_check` or
`confine_server`. Each gives a `Sandbox` that starts commands. docs/confinement.md has the design.
"""

from owp_verify.producer.confinement.agent import confine_agent, recover
from owp_verify.producer.confinement.check import confine_check
from owp_verify.producer.confinement.home import ClientState
from owp_verify.producer.confinement.mechanisms.choice import Mechanism, choose_mechanism
from owp_verify.producer.confinement.sandbox import Sandbox
from owp_verify.producer.confinement.server import confine_server

__all__ = [
    "ClientState",
    "Mechanism",
    "Sandbox",
    "choose_mechanism",
    "confine_agent",
    "confine_check",
    "confine_server",
    "recover",
]
