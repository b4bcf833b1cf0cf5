"""Running the gate and writing its reports, for the `gate` verb and for the GitHub Action."""

import os
import shlex
from pathlib import Path

from bundle_format.errors import UsageError
from owp_verify.cli import reporting
from owp_verify.cli.inputs import protect
from owp_verify.cli.reporting import Target
from owp_verify.git.repository import Repository
from owp_verify.options import Options
from owp_verify.reports.documents import Run
from owp_verify.repository import gate
from owp_verify.repository.history import Change
from owp_verify.verdict import Report


def run_gate(
    repository: Repository, change: Change, bundle: str, options: Options, targets: list[Target]
) -> Report:
    """Run the gate, write a report to each target, and return the report."""
    protect([os.path.join(repository.root, bundle)], options, [path for _, path in targets])
    _refuse_planted_links(repository.root, targets)
    seen = reporting.observation_for(targets)
    report, requirements = gate.check(
        repository, change, bundle, options, seen.begin if seen else None
    )
    words = ["owp-bundle", "gate", reporting.as_argument(bundle), *reporting.words_of(options)]
    words += ["--head", change.head, "--target", change.target, "--trust-from", change.trusted]
    command = shlex.join(words + ["--merged"] * change.merged)
    run = Run(count=1, command_for=lambda _: command)
    reporting.write([reporting.to_show((report, seen), run, 1)], run, requirements, targets)
    return report


def _refuse_planted_links(root: Path, targets: list[Target]) -> None:
    """The change could put a link where a report goes, and so have any file overwritten."""
    for report in [Path(path).absolute() for _, path in targets if path]:
        for step in (report, *report.parents):
            if step.is_symlink() and step.parent.resolve().is_relative_to(root):
                raise UsageError(f"{step} is a link in the checkout; write the report elsewhere")
