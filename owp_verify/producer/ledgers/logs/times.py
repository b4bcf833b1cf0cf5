"""Parses times as logs write them. One that could mean two moments is refused, never guessed."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
lazy from zoneinfo import ZoneInfo

from bundle_format.errors import UsageError, shortened

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime(9999, 1, 1, tzinfo=UTC)
# Ten digits of seconds, which is 2001 to 2286, then milli-, micro- or nanoseconds.
_SINCE_EPOCH = re.compile(r"([1-9][0-9]{9})((?:[0-9]{3}){0,3})(?:[.,]([0-9]+))?")
_WRITTEN = re.compile(
    r"(?P<date>.{6,40}?)(?:,? |T| at )"
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?P<utc>Z|UTC|GMT)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* ", re.IGNORECASE)
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SAY_FORMAT = "say how to read it with --time-format, such as '%d/%m/%Y %H:%M:%S'"


class TimeReader:
    """Parses the times of a log, with the user's `--time-zone` and `--time-format`."""

    def __init__(self, zone: str | None = None, spelling: str | None = None) -> None:
        """`zone` is for times that state none, and `spelling` is a `strptime` format."""
        self._zone = None if zone is None else _zone_named(zone.strip())
        self._spelling = spelling

    def read(self, value: object, where: str, line: int) -> datetime | None:
        """Return a time with a zone, or None for an empty value. An error names the line."""
        if value is None or value == "":
            return None
        try:
            moment = value if isinstance(value, datetime) else self._parse(str(value).strip())
            if moment.tzinfo is None:
                moment = self._in_zone(moment)
            if not EPOCH <= moment < _LAST:
                raise ValueError("is before 1970, or too far ahead")
        except (ValueError, re.error) as error:
            raise UsageError(
                f"{where} line {line}: the time {shortened(str(value), 200)!r} {error}"
            ) from None
        return moment

    def _parse(self, text: str) -> datetime:
        if self._spelling:
            try:
                return datetime.strptime(text, self._spelling)
            except ValueError:
                raise ValueError(f"does not fit --time-format {self._spelling!r}") from None
        if number := _SINCE_EPOCH.fullmatch(text):
            microseconds = (number[2] + (number[3] or "")).ljust(6, "0")[:6]
            return EPOCH + timedelta(0, int(number[1]), int(microseconds))
        try:
            if "T" in text or ":" in text:  # a date alone is no moment
                return datetime.fromisoformat(text)
        except ValueError:
            pass
        return _written_out(" ".join(text.split()))

    def _in_zone(self, moment: datetime) -> datetime:
        if self._zone is None:
            raise ValueError("has no zone; give one with --time-zone, such as UTC or Europe/Berlin")
        moment = moment.replace(tzinfo=self._zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError("falls into a change of the clocks; give --time-zone as an offset")
        return moment


def _written_out(text: str) -> datetime:
    parts = _WRITTEN.fullmatch(text)
    if parts is None or not (days := _days(parts["date"])):
        raise ValueError(f"is no ISO 8601 time and no Unix time; {_SAY_FORMAT}")
    if len(days) > 1:
        raise ValueError(f"is ambiguous: {min(days)} or {max(days)}; {_SAY_FORMAT}")
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    zone = parts["offset"] or ("Z" if parts["utc"] else "")
    try:
        return datetime.fromisoformat(f"{min(days)}T{hour:02}{parts['rest']}{zone}")
    except ValueError:
        raise ValueError("is no time of day") from None


@lru_cache
def _days(text: str) -> frozenset[date]:
    words, days = _WEEKDAY.sub("", " ".join(re.split(r"[-/., ]+", text)).strip()), set()
    for spelling in _DATES:
        try:
            days.add(datetime.strptime(words, spelling).date())
        except ValueError:
            continue
    return frozenset(days)


def _zone_named(name: str) -> tzinfo | None:
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo
        return ZoneInfo(name)
    except ValueError, LookupError, OSError:
        problem = "is no zone; give UTC, an offset such as +02:00, or a name such as Europe/Berlin"
        raise UsageError(f"--time-zone {name!r} {problem}") from None
