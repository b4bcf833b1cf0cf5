"""owp-bundle attest"""

import typer

app = typer.Typer()
