"""Holding the manifest's unsigned list of parts to what signed records cite. SPEC 2."""

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag


class Citations:
    """The parts of one role, by name."""

    def __init__(self, bundle: Bundle, context: Context, role: str) -> None:
        self._listed: dict[str, Part] = {}
        for part in bundle.parts(role):
            if part.name in self._listed:
                context.findings.add("record-repeated", part.name, "is listed twice")
            self._listed.setdefault(part.name, part)
        self._uncited = dict(self._listed)

    def cite(self, name: str, sha256: str, size: int | None, flag: Flag) -> Part | None:
        """The part that is what the record says. The bundle checks that its bytes are there."""
        part = self.optional(name)
        if part is None:
            flag("evidence-missing", f"{name} is not in the bundle")
        elif part.sha256 != sha256 or size not in (None, part.size):
            flag("evidence-altered", f"{name} does not have the size and digest signed for it")
            return None
        return part

    def optional(self, name: str) -> Part | None:
        self._uncited.pop(name, None)
        return self._listed.get(name)

    def uncited(self) -> list[str]:
        return list(self._uncited)


def report_uncited(context: Context, names: list[str], *, history_is_sealed: bool) -> None:
    """For a history that was replayed whole. While it can still grow, its rest may cite them."""
    for name in names:
        if history_is_sealed:
            context.findings.add(
                "part-uncited", name, "is in the bundle, but no signed record cites it"
            )
        else:
            context.findings.add(
                "history-missing", name, "belongs to a receipt that is not in the bundle"
            )
