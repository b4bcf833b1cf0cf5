"""owp-bundle proxy"""

import typer

app = typer.Typer()
