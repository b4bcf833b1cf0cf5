"""owp-bundle decide"""

import typer

app = typer.Typer()
