"""Draws the rows of the text report in colour, with rich."""

from collections.abc import Iterable, Iterator
from functools import cache

from rich.console import Console
from rich.text import Text

from owp_verify.reports.rows import Row
from owp_verify.verdict import Verdict

STYLES: dict[str, str] = {
    Verdict.VERIFIED: "bold green",
    Verdict.UNKNOWN: "bold yellow",
    Verdict.REFUTED: "bold red",
    "heading": "bold",
    "label": "dim",
    "note": "bold yellow",
    "plain": "",
    "verdicts": "",  # plain, but each verdict in the text gets its own colour
}


def draw(rows: Iterable[Row], width: int) -> str:
    """Return the rows with their escape sequences. The text must be escaped already.

    Everything goes to rich as a Text object, so that `[red]` in a bundle is not read as markup.
    """
    console = _console()
    page = Text("\n").join(line for row in rows for line in _lines(row, width, console))
    with console.capture() as captured:
        console.print(page, soft_wrap=True)
    return captured.get()


def _lines(row: Row, width: int, console: Console) -> Iterator[Text]:
    text = Text(row.text, STYLES[row.style])
    if row.style == "verdicts":
        for verdict in Verdict:
            text.highlight_words([verdict], STYLES[verdict])
    label = row.label
    for line in text.wrap(console, width - row.indent) if row.wraps else [text]:
        line.rstrip()
        yield Text.assemble((label, STYLES[row.label_style]), " " * (row.indent - len(label)), line)
        label = ""


@cache
def _console() -> Console:
    """The caller has decided on colour, so rich need not look at standard output."""
    return Console(force_terminal=True, color_system="standard")
