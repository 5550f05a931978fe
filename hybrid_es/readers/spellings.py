"""Numbers, dates and booleans, as people write them. Each function returns None for a text that is not one."""

from __future__ import annotations

import math
import re
import unicodedata
from datetime import date, datetime, time, timedelta

from hybrid_es.core.filters import looks_like_date

DECIMALS = ("point", "comma")
DATE_ORDERS = ("day-first", "month-first")

_LONGEST = 48
_MISSING = re.compile(r"(?i)|n/?a|nan|null|none|[-\u2013\u2014]|-?inf(inity)?|#[a-z/0]+[!?]?|\\n")


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    # A leading zero or plus sign marks a code, such as a postcode or a telephone number.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?P<group>[{group}'\u2019])\d{{3}}((?P=group)\d{{3}})*"
    return re.compile(rf"-?(({whole})([{point}]\d+)?|[{point}]\d+)([eE][+-]?\d{{1,3}})?", re.ASCII)


_NUMBERS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_DECORATED = re.compile(r"[(+]?-?[$€£¥]? ?\d[\d., ]*( ?[%$€£¥)-]| [^\W\d]{1,4})?")
_CODE = re.compile(r"\+?[\d ]+|\d+(\.\d+){2,}")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:cut]: n for n, name in enumerate(_MONTHS.split(), 1) for cut in (3, 4, 9)}
_CLOCK = (
    r"(?:(?:,? |T)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>\.\d{1,9})?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_DATES = [
    re.compile(day + _CLOCK, re.ASCII | re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})(?P<cut>[-/.])(?P<month>\d\d?)(?P=cut)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d?)/(?P<then>\d\d?)/(?P<year>\d{4}|\d\d)",
        r"(?P<first>\d\d?)-(?P<then>\d\d?)-(?P<year>\d{4})",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<month>[a-z]{3,9})\.?,?[ -](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]


def _simple(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def is_missing(text: str) -> bool:
    """Blank, `n/a`, `NULL`, `#DIV/0!` and the like. Only a column of numbers, dates or booleans reads them so."""
    return _MISSING.fullmatch(text) is not None


def to_boolean(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower()) if len(text) < 6 else None


def to_number(text: str, decimal: str) -> int | float | None:
    """An integer past 64 bits is not a number: it would lose digits."""
    if len(text) > _LONGEST:
        return None
    # Spreadsheets group digits with no-break spaces. Ordinary ones are as likely to be a telephone number's.
    text = _simple(text.replace("\u00a0", "'").replace("\u202f", "'"))
    if not (match := _NUMBERS[decimal].fullmatch(text)):
        return None
    plain = (text.replace(match["group"], "") if match["group"] else text).replace(",", ".")
    if plain.lstrip("-").isdigit():
        return int(plain) if abs(int(plain)) < 2**63 else None
    return float(plain) if math.isfinite(float(plain)) else None


def is_decorated_number(text: str) -> bool:
    """`$12`, `12 kg`, `5%` or `(12)`."""
    return len(text) <= _LONGEST and not _CODE.fullmatch(text) and _DECORATED.fullmatch(text) is not None


def from_serial(text: str) -> str | None:
    """A spreadsheet's count of days, as it saves a date whose cell lost its format. From 1954 to 2064."""
    if not re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", text, re.ASCII):
        return None
    moment = datetime(1899, 12, 30) + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    return (moment.date() if text.isdigit() else moment).isoformat()


def _iso(parts: dict[str, str], order: str) -> str:
    if "first" in parts:
        parts["day"], parts["month"] = (parts["first"], parts["then"])[:: 1 if order == "day-first" else -1]
    year = int(parts["year"]) if len(parts["year"]) == 4 else datetime.strptime(parts["year"], "%y").year
    day = date(year, _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"]), int(parts["day"]))
    if not parts["hour"]:
        return day.isoformat()
    hour = int(parts["hour"]) % 12 + 12 * (parts["half"].lower() == "pm") if parts["half"] else int(parts["hour"])
    clock = time(hour, int(parts["minute"]), int(parts["second"] or 0))
    zone = parts["zone"] and (
        "Z" if parts["zone"].isalpha() else f"{parts['zone'][:3]}:{parts['zone'][3:][-2:] or '00'}"
    )
    return f"{day}T{clock}{parts['fraction']}{zone}"


def to_date(text: str, order: str) -> str | None:
    """In ISO 8601. `order` decides only 01/02/2024 and 01-02-2024: with dots, the day always comes first."""
    if len(text) > _LONGEST:
        return None
    text = _simple(text)
    try:
        if len(text) == 10 and looks_like_date(text):
            return date.fromisoformat(text).isoformat()
        match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
        return match and _iso(match.groupdict(""), order)
    except ValueError:
        return None
