"""owp-bundle gate"""

import typer

app = typer.Typer()
