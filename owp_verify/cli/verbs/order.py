"""owp-bundle order"""

import typer

app = typer.Typer()
