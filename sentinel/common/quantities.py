"""A series' unit, and numbers as people read them: 16 GiB, 250 ms, 765,400.

A unit is one of the words in `UNITS` or empty, with "/s" after it for a rate.
"""

import math
import re
from functools import lru_cache

from sentinel.common.series_names import metric_of, split_name
from sentinel.common.units import DAY, HOUR, MINUTE

PER_SECOND = "/s"

_BYTES = tuple(zip((1024.0**power for power in range(7)), ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"), strict=True))
_BITS = ((1, "bit"), (1e3, "kbit"), (1e6, "Mbit"), (1e9, "Gbit"), (1e12, "Tbit"))
_TIMES = ((1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s"), (MINUTE, "min"), (HOUR, "h"), (DAY, "d"))

# Each unit's size on its scale, and the steps of that scale.
UNITS: dict[str, tuple[float, tuple[tuple[float, str], ...]]] = {
    "bytes": (1, _BYTES),
    "bits": (1, _BITS),
    "percent": (1, ((1, "%"),)),
    "ratio": (100, ((1, "%"),)),
    "seconds": (1, _TIMES),
    "ms": (1e-3, _TIMES),
    "us": (1e-6, _TIMES),
    "ns": (1e-9, _TIMES),
    "celsius": (1, ((1, "°C"),)),
    "volts": (1, ((1, "V"),)),
    "watts": (1, ((1, "W"), (1e3, "kW"), (1e6, "MW"))),
}
# What a format may declare. A series' stored state holds a place in this, so it only ever grows at its end.
DECLARABLE = ("", "By", "By/s", "bit", "bit/s", "%", "s", "ms", "us", "ns", "Cel", "V", "W", "ratio")
_SPELLINGS = {
    "bytes": "bytes byte octets",
    "bits": "bits",
    "percent": "percent percentage pct perc %",
    "ratio": "ratio fraction",
    "seconds": "seconds secs sec",
    "ms": "ms millis milliseconds msec",
    "us": "micros microseconds usec µs",
    "ns": "nanos nanoseconds nsec",
    "celsius": "celsius",
    "volts": "volts",
    "watts": "watts",
}
_BY_WORD = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_BY_LAST_WORD = {"s": "seconds", "us": "us", "ns": "ns"}  # elsewhere they are a region or a namespace
_UNSAID = {"total", *_BY_WORD, *_BY_LAST_WORD} - {"bytes", "byte", "octets", "bits"}
# As OpenTelemetry declares them.
_BY_SYMBOL = {"By": "bytes", "bit": "bits", "Cel": "celsius", "V": "volts", "W": "watts"} | _BY_LAST_WORD
_SYMBOLS = {unit: symbol for symbol, unit in _BY_SYMBOL.items()} | {"percent": "%", "ms": "ms", "ratio": "ratio"}
# Telegraf's and collectd's names, which leave the unit unsaid.
_BY_CONVENTION = (
    (re.compile(r"cpu usage (?:user|system|idle|iowait|active|nice|irq|softirq|steal|guest|guest nice)"), "percent"),
    (
        re.compile(r"(?:mem|memory|swap|disk) (?:used|free|available|total|cached|buffered|active|inactive|slab)"),
        "bytes",
    ),
    (re.compile(r"df .*complex (?:used|free|reserved)"), "bytes"),
)
_WORD = re.compile(r"[A-Z]?[a-zµ]+|[A-Z]+(?![a-z])|\d+|[%/]")
_SAYS_RATE = re.compile(r" (?:per|/) (?:s|sec|second)\b|\b(?:rps|qps|tps|iops)$")
_NO_MEASURE = re.compile(r"\b(?:count|bucket|timestamp)(?: total)?$|\btimestamp\b")  # of a histogram; or an instant
_PLAIN_FROM, _PLAIN_UNTIL = 1e-9, 1e21  # beyond these only garbage lies, whose zeros nobody could count


@lru_cache(maxsize=8192)
def unit_of(series: str, is_rate: bool = False, declared: str = "") -> str:
    """What its format has declared, or else what its name says. `is_rate` is for a counter's growth."""
    name, says_rate = _SAYS_RATE.subn("", " ".join(_WORD.findall(metric_of(series))).lower())
    symbol = declared.removesuffix(PER_SECOND)
    unit = "" if _NO_MEASURE.search(name) else _BY_SYMBOL.get(symbol) or _BY_WORD.get(symbol) or _named_unit(name)
    return unit + PER_SECOND * bool(is_rate or says_rate or symbol != declared)


def declarable(unit: str) -> str:
    """Which of `DECLARABLE` a format means, by a symbol or a word; empty for any other unit.

    >>> [declarable(unit) for unit in ("By", "bytes_per_second", "milliseconds", "ratio", "joules")]
    ['By', 'By/s', 'ms', 'ratio', '']
    """
    word = unit.removesuffix("_per_second")
    symbol = _SYMBOLS.get(_BY_WORD.get(word, ""), word) + PER_SECOND * (word != unit)
    return symbol if symbol in DECLARABLE else ""


def _named_unit(name: str) -> str:
    words = name.split()
    if len(words) > 1 and words[-1] in _BY_LAST_WORD:
        return _BY_LAST_WORD[words[-1]]
    said = (_BY_WORD[word] for word in reversed(words) if word in _BY_WORD)
    return next(said, "") or next((unit for pattern, unit in _BY_CONVENTION if pattern.fullmatch(name)), "")


def in_words(series: str) -> str:
    """For a sentence: `disk latency (sda)` from `disk.latency_ms{name=sda}`."""
    metric, tags = split_name(series)
    words = re.split(r"[\s_.]+", metric)
    while len(words) > 1 and words[-1].lower() in _UNSAID and words[-2].lower() != "per":
        words.pop()
    return " ".join(words) + (f" ({', '.join(value for _, value in tags)})" if tags else "")


def written(value: float, unit: str = "", digits: int = 4, beside: float | None = None) -> str:
    """On the scale of the value that it stands `beside`, if any."""
    base = unit.removesuffix(PER_SECOND)
    if base not in UNITS:
        return number(value, digits) + unit[len(base) :]
    size, steps = UNITS[base]
    # Minutes, hours and days begin at two, so that 90 seconds stay so.
    reached = [
        step
        for step in steps
        if abs((beside or value) * size or size) >= step[0] * (2 if step[0] in (MINUTE, HOUR, DAY) else 1)
    ]
    step, symbol = reached[-1] if reached else steps[0]
    return f"{number(value * size / step, digits)}{' ' * (symbol != '%')}{symbol}{unit[len(base) :]}"


def number(value: float, digits: int = 4) -> str:
    """With so many digits that count, and its thousands marked."""
    if value == 0:
        return "0"
    if not _PLAIN_FROM <= abs(value) < _PLAIN_UNTIL:
        return f"{value:.{digits}g}"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, places if abs(value) >= 1e5 else max(places, 0)):,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if places > 0 else text


def told_apart(values: tuple[float, ...], unit: str = "") -> list[str]:
    """With as few digits as show which of them differ. Those after the first are on the scale of their largest."""
    largest = max(map(abs, values[1:]), default=None)
    for digits in range(3, 17):
        texts = [written(value, unit, digits, largest if at else None) for at, value in enumerate(values)]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def duration(seconds: float) -> str:
    """Roughly, and never below zero."""
    for size, symbol in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {symbol}"
    return written(seconds, "seconds", 2) if 0 < seconds < 1 else f"{abs(max(seconds, 0)):.0f} s"
