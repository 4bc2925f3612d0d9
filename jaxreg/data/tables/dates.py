"""Dates written as text, as days since 1970-01-01."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s?([AP]M|Z|UTC|[-+]\d\d(:?\d\d)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(\d{4}|\d\d)",
    rf"\d\d?[- ]{_MONTH}[- ,]+(\d{{4}}|\d\d)",
    rf"{_MONTH} \d\d?,? \d{{4}}",
]
DATE = re.compile(rf"(?P<day>{'|'.join(_DAYS)})([T ,]+(?P<time>{_TIME}))?|{_TIME}", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class OrderUnknown(Exception):
    """The cell could be day-first or month-first."""


def shows_day_first(cell: str) -> bool | None:
    """Whether this cell proves that the day comes before the month, or after it."""
    match = DATE.fullmatch(cell.strip())
    if not match or not match["first"]:
        return None
    if int(match["first"]) > 12 or int(match["second"]) > 12:
        return int(match["first"]) > 12
    return True if match["mark"] == "." else None


def days(cell: str, day_first: bool | None) -> float:
    """Raises ValueError for anything but a date. A time without a zone counts as UTC."""
    match = DATE.fullmatch(cell)
    if not match or not match["day"]:
        raise ValueError(cell)
    if match["first"] and day_first is None:
        raise OrderUnknown
    day = _calendar_day(match["day"], day_first if match["first"] else None)
    time = (match["time"] or "00:00").upper().replace("UTC", "Z").replace(" ", "")
    if time.endswith("M"):
        time = f"{datetime.strptime(time, '%I:%M:%S%p' if time.count(':') == 2 else '%I:%M%p'):%T}"
    moment = datetime.fromisoformat(f"{day}T{'0' * (time[1] == ':')}{time}")
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


@lru_cache(maxsize=4096)
def _calendar_day(text: str, day_first: bool | None) -> str:
    orders = {True: ["%d %m"], False: ["%m %d"], None: ["%d %b", "%d %B", "%b %d", "%B %d"]}[day_first]
    patterns = [f"{order} {year}" for order in orders for year in ("%Y", "%y")]
    for pattern in ["%Y %m %d", "%Y %m", *patterns]:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), pattern).date().isoformat()
    raise ValueError(text)
