"""owp-bundle imports"""

import typer

app = typer.Typer()
