"""owp-bundle worker"""

import typer

app = typer.Typer()
