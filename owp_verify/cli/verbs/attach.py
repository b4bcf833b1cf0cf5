"""owp-bundle attach"""

import typer

app = typer.Typer()
