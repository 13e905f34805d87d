"""What counts as a number."""

import math

SWITCH_STATES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}


def parse_number(text: str) -> float:
    """A decimal number, on/off or true/false. Raises ValueError for other text; the result may not be finite."""
    if "_" in text:  # float() would read 1_0 as ten
        raise ValueError(text)
    state = SWITCH_STATES.get(text.strip().lower())
    return float(text) if state is None else state


def to_number(value: object) -> float:
    """Any JSON leaf as a number, NaN if it is none."""
    try:
        if isinstance(value, (float, int)):
            return float(value)
        return parse_number(value) if isinstance(value, str) else math.nan
    except (ValueError, OverflowError):
        return math.nan
