"""Keeps users' text from becoming a formula in a CSV file that Sentinel writes."""

import re

# Where a spreadsheet may start a cell: some split at semicolons, whatever the quotes say.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def as_text(text: str) -> str:
    """An apostrophe in front makes a cell text; control characters become spaces."""
    return _FORMULA.sub(r"\1'", _CONTROL.sub(" ", text))
