"""What a user can say about a file when the file itself does not."""

import codecs
from dataclasses import dataclass
from enum import StrEnum

from sentinel.common.errors import UserError


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


@dataclass(frozen=True)
class ReadOptions:
    """None means: tell from the file."""

    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    dates: DateOrder | None = None
    time_column: str | None = None
    entity_column: str | None = None
    series_columns: tuple[str, ...] = ()  # measurements, whatever their names say
    keep_series: tuple[str, ...] = ()  # patterns of the identifiers that are wanted as series

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise UserError("--separator takes one character, or the word tab")
        if self.decimal not in (None, ".", ","):
            raise UserError("--decimal takes a point or a comma")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise UserError(f"--encoding {self.encoding!r} is not a name such as utf-16 or cp1252") from None
