"""A repeated member in JSON that is only a wrapper, and so is not packed for replay to find."""

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.errors import FormatError


def note_repeated_member(raw: bytes, where: str, intake: Intake) -> None:
    """It travels with the bundle as damage. Any other fault is raised."""
    try:
        strict_json.parse(raw, where, intake.limits)
    except FormatError as fault:
        if fault.code != "duplicate-key":
            raise
        intake.faults.append(fault)
