"""Masks credentials in the summaries of checks and decisions, and in untracked files' names."""

from msgspec.structs import replace

from owp_verify.credentials.masking import masked
from owp_verify.verdict import Report


def masked_summaries(report: Report) -> Report:
    """Return the report with those texts masked. `masked_report` covers the others."""
    candidate = report.candidate
    return replace(
        report,
        checks=[
            replace(check, name=masked(check.name), command=masked_command(check.command))
            for check in report.checks
        ],
        decisions=[replace(each, reason=masked(each.reason)) for each in report.decisions],
        candidate=candidate
        and replace(candidate, passed_over=[masked(path) for path in candidate.passed_over]),
    )


def masked_command(command: list[str]) -> list[str]:
    """Mask each argument, and then the whole line, since `--password X` is two arguments."""
    arguments = [masked(argument) for argument in command]
    line = " ".join(arguments)
    masked_line = masked(line)
    return arguments if masked_line == line else masked_line.split(" ")
