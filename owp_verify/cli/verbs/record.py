"""owp-bundle record"""

import typer

app = typer.Typer()
