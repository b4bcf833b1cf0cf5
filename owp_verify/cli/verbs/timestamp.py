"""owp-bundle timestamp"""

import typer

app = typer.Typer()
