"""How one day, or one time of day, is written."""

import datetime
import re

from batchsim.trading.prices.loading.names import key
from batchsim.trading.prices.times import SECOND

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MONTH_NAMES = (
    "january januar janvier enero janeiro gennaio januari sty",
    "february februar février febrero fevereiro febbraio februari lut",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile kwi",
    "may mai mayo maio maggio mei maj",
    "june juni juin junio junho giugno cze",
    "july juli juillet julio julho luglio lip",
    "august août agosto augustus sie",
    "september septembre septiembre setembro settembre wrz",
    "october oktober octobre octubre outubro ottobre paź",
    "november novembre noviembre novembro lis",
    "december dezember décembre diciembre dezembro dicembre gru",
)
_MONTHS = {
    key(name)[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if key(name)[:length] != "jui"  # Both June and July, in French.
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_FILLERS = re.compile(r"(?<=[0-9])(st|nd|rd|th|T$)| de(?= )|[年月日년월일]")
_CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s*([AP]M)?\s*"
    r"(?:(Z|UTC|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?|(E[SD]?T|C[SD]T|P[SD]T|CES?T|BST|JST|\w+/\w+))",
    re.IGNORECASE | re.ASCII,
)
_ZONE_HOURS = {"EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "JST": 9}


def read_day(text: str) -> tuple[int | None, int | None, int | None]:
    """Days since 1970 if the day comes first, if the month does, and if a two-digit year does.

    The first two are equal where the spelling leaves no doubt. None stands for no such date.
    """
    if len(text) > 40:
        return None, None, None
    text = _FILLERS.sub(" ", _WEEKDAY.sub("", text.strip())).strip(" .,\u00a0")
    joined = re.fullmatch(r"(?a)(\d{4})(\d\d)(\d\d)|(\d\d?)([A-Za-z]{3})(\d{2,4})", text)
    parts = [*filter(None, joined.groups())] if joined else re.split(r"[-/.,\s]+", text)
    words = [part for part in parts if not (part.isascii() and part.isdigit())]
    numbers = [part for part in parts if part not in words]
    day = None
    if len(words) == 1 and (month := _MONTHS.get(key(words[0]))):
        if len(numbers) == 2:
            year, day_of_month = numbers if len(numbers[0]) == 4 else numbers[::-1]
            day = _day(year, month, day_of_month)
        elif len(numbers) == 1 and len(numbers[0]) == 4:
            day = _day(numbers[0], month, 1)
    elif not words and len(parts) == 3:
        a, b, c = parts
        if len(a) != 4:
            return _day(c, b, a), _day(c, a, b), _day(a, b, c) if len(c) == 2 else None
        day = _day(a, b, c)
    elif not words and re.fullmatch(r"[0-9]{4}[-/][0-9]{2}", text):
        day = _day(parts[0], parts[1], 1)
    return day, day, None


def read_clock(text: str) -> tuple[int, int | None] | None:
    """Microseconds since midnight and ahead of UTC (None without a zone); None if not a time."""
    if not (text := " ".join(text.removeprefix("T").split())):
        return 0, None
    if len(text) > 40 or not (match := _CLOCK.fullmatch(text)):
        return None
    fraction, half, utc, sign, zone_hours, zone_minutes, zone = match.groups()[3:]
    hour, minute, second = map(int, match.groups("0")[:3])
    if hour > (12 if half else 23) or minute > 59 or second > 59 or int(zone_hours or 0) > 14:
        return None
    if half:
        hour = hour % 12 + 12 * (half.upper() == "PM")
    offset = None
    if sign or utc:
        offset = int(f"{sign or ''}1") * (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * 60
    elif zone and zone.upper() in _ZONE_HOURS:
        offset = _ZONE_HOURS[zone.upper()] * 3600
    time = (hour * 3600 + minute * 60 + second) * SECOND + int((fraction or "").ljust(6, "0")[:6])
    return time, None if offset is None else offset * SECOND


def _day(year: str, month: str | int, day: str | int) -> int | None:
    if len(year) not in (2, 4):
        return None
    number = int(year)
    if len(year) == 2:  # Prices are from the past.
        number += 2000 if 2000 + number <= datetime.date.today().year + 1 else 1900
    try:
        return datetime.date(number, int(month), int(day)).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return None
