"""owp-bundle diff"""

import typer

app = typer.Typer()
