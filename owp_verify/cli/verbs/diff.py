"""`owp-bundle diff`: compare two bundles."""

import sys
from typing import Annotated

from typer import Argument

from bundle_format.errors import UsageError
from owp_verify.cli.file_options import LimitSettings
from owp_verify.cli.printing import print_lines
from owp_verify.cli.verbs.inspect import opened
from owp_verify.inspection.diff import Relation, compare
from owp_verify.verdict import Verdict

_EXIT_CODES = {
    Relation.FORK: Verdict.REFUTED.exit_code,
    Relation.SAME_ID: Verdict.UNKNOWN.exit_code,
    Relation.UNCLEAR: Verdict.UNKNOWN.exit_code,
}


def diff_command(
    *,
    first: Annotated[str, Argument(metavar="A", description="A bundle; - for standard input.")],
    second: Annotated[str, Argument(metavar="B", description="The bundle to compare it with.")],
    limit: LimitSettings = None,
) -> None:
    """Say whether two bundles are the same, one extends the other, or they fork.

    Also shows what differs in the decisions, the work order, the documents read and the candidate.
    Exits 4 for a fork, 3 if damage prevents an answer, and otherwise 0.

    \b
    Examples:
      owp-bundle diff ours.owp.tar theirs.owp.tar
    """
    if first == second == "-":
        raise UsageError("only one of the two can come from standard input")
    with opened(first, limit) as a, opened(second, limit) as b:
        relation, lines = compare(a, b)
    print_lines(lines)
    sys.exit(_EXIT_CODES.get(relation, 0))
