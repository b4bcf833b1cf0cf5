"""Finding a repeated member in the unsigned JSON around records.

That JSON is not packed into the bundle, so the profile's rules would never see the repeat.
"""

from bundle_format import strict_json
from bundle_format.archive.members import Intake
from bundle_format.errors import FormatError


def note_repeated_member(raw: bytes, where: str, intake: Intake) -> None:
    """If this valid JSON repeats a member, record a fault, which the bundle keeps as damage."""
    try:
        strict_json.refuse_repeated_members(raw, where)
    except FormatError as fault:
        intake.faults.append(fault)
