"""owp-bundle inspect"""

import typer

app = typer.Typer()
