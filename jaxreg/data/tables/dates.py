"""Dates written as text, as days since 1970-01-01."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

from jaxreg.data.reading import ReadOptions
from jaxreg.errors import option

_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s?([AP]M|Z|UTC|[A-Z]{2,3}T|[-+]\d\d(:?\d\d)?)?"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"({_MONTHS})[a-z]*\.?"
_NTH, _WEEKDAY = r"\d\d?(st|nd|rd|th)?", r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d[-/](0[1-9]|1[0-2])|(19|20)\d{6}(?=[T _])|"
    r"\d{4}年\d\d?月\d\d?日|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(\d{4}|\d\d)|"
    rf"{_NTH}[- /]?{_MONTH}[- /,]*(\d{{4}}|\d\d)|{_MONTH}[- ]({_NTH},?[- ])?(\d{{4}}|\d\d)"
)
_COMPACT_TIME = r"\d{4}(\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?"
DATE = re.compile(
    rf"{_WEEKDAY}(?P<day>{_DAY})([T ,:_]+(?P<time>{_TIME}|{_COMPACT_TIME}))?|{_TIME}", re.IGNORECASE
)
_CLEAR_FORMS = ("%Y %m %d", "%Y %m", "%Y%m%d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y")
_ORDERS = {"%d %m %Y": "dmy", "%d %m %y": "dmy", "%m %d %Y": "mdy", "%m %d %y": "mdy", "%y %m %d": "ymd"}


def possible_orders(cells: Iterable[str]) -> set[str]:
    """The orders of day, month and year under which all of a column's cells, such as 01/02/03, are dates."""
    orders = set(_ORDERS.values())
    for match in map(DATE.fullmatch, cells):
        if match and match["mark"]:
            orders = orders & set(map(_ORDERS.get, _readings(match["day"]))) or orders
            if len(orders) == 1:
                break
    return orders


def days(cell: str, orders: Callable[[], set[str]], date_format: str | None) -> float:
    """Raises ValueError, with the reason, for anything but a certain date. With no zone, a time is UTC."""
    if date_format:
        with suppress(ValueError, re.error):
            return _since_epoch(datetime.strptime(cell, date_format))
    match, fault = DATE.fullmatch(cell), "is not a date"
    readings = _readings(match["day"] or "") if match else {}
    found = {day: form for form, day in readings.items() if form not in _ORDERS or _ORDERS[form] in orders()}
    if len(found) > 1:
        fault = f"could be {' or '.join(map(str, sorted(found)))}"
    elif match and found:
        day, form = found.popitem()
        if "%y" in form and day.year > date.today().year:
            fault = f"could be in {day.year - 100} or {day.year}"
        else:
            with suppress(ValueError):
                return _since_epoch(datetime.fromisoformat(f"{day}T{_iso_time(match['time'] or '00:00')}"))
    raise ValueError(f"{fault}: give its form, as in {option('date_format', '%d/%m/%y')}")


def has_form(cell: str, date_format: str) -> bool:
    with suppress(ValueError, re.error):
        return bool(datetime.strptime(cell, date_format))
    return False


def missing_days(options: ReadOptions) -> list[float]:
    """The marks of missing values that are dates, such as 9999-12-31."""
    found = []
    for word in options.na_values:
        with suppress(ValueError):
            found.append(days(word, lambda: set(_ORDERS.values()), options.date_format))
    return found


@lru_cache(maxsize=4096)
def _readings(day: str) -> dict[str, date]:
    parts, found = " ".join(re.findall(rf"\d+|{_MONTHS}", day.lower())), {}
    for form in (*_CLEAR_FORMS, *_ORDERS):
        if not (form.startswith("%m") and "." in day):  # with dots, the month is never first
            with suppress(ValueError):
                found[form] = datetime.strptime(parts, form).date()
    return found


def _iso_time(time: str) -> str:
    time = time.upper().replace("UTC", "Z").replace("GMT", "Z").replace(" ", "")
    if time.endswith("M"):
        return f"{datetime.strptime(time, '%I:%M:%S%p' if time.count(':') == 2 else '%I:%M%p'):%T}"
    return f"0{time}" if time[1] == ":" else time


def _since_epoch(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400
