"""What we know about each agent client: its tools, their paths and its own folders.

Importing a log and recording live calls both use this package, so they judge a call alike. The
hook loads it for every tool call, so keep its imports few.
"""

from owp_verify.producer.clients.claude_code import CLAUDE_CODE
from owp_verify.producer.clients.client import NONE, READ, WRITE, Client
from owp_verify.producer.clients.codex import CODEX
from owp_verify.producer.clients.gemini_cli import GEMINI_CLI

__all__ = ["CLAUDE_CODE", "CLIENTS", "CODEX", "GEMINI_CLI", "NONE", "READ", "WRITE", "Client"]

CLIENTS = frozendict({client.command: client for client in (CLAUDE_CODE, CODEX, GEMINI_CLI)})
