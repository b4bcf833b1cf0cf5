"""owp-bundle keys"""

import typer

app = typer.Typer()
