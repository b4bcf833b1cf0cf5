"""owp-bundle hook"""

import typer

app = typer.Typer()
