"""owp-bundle redact"""

import typer

app = typer.Typer()
