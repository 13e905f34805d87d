"""The days that an entry of the setting `holidays` stands for."""

import datetime
from functools import cache

_YEARS = range(2000, 2060)


@cache
def dates_of(entry: str) -> list[datetime.date]:
    """A date, or the public holidays of a country or a part of one.

    >>> datetime.date(2027, 1, 6) in dates_of("DE-BY"), datetime.date(2027, 1, 6) in dates_of("DE")
    (True, False)
    """
    try:
        if entry[:1].isdigit():
            return [datetime.date.fromisoformat(entry)]
        import holidays  # it takes a tenth of a second

        country, _, part = entry.upper().partition("-")
        return list(holidays.country_holidays(country, subdiv=part or None, years=_YEARS))
    except (ValueError, NotImplementedError):
        raise ValueError(
            f'{entry!r} is neither a date such as "2027-12-24" nor a country such as "DE" or "US-CA"'
        ) from None
