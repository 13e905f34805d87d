"""Options of the commands that read tables. Each overrides what the reader would tell from the file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sentinel.ingest.tables.options import DateOrder


def _option(names: str, metavar: str | None, text: str) -> Any:
    return typer.Option(names, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading files")


FilesOrDaemon = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE", help="History, as for `replay`. Without any, the daemon is asked."),
]
Separator = Annotated[str | None, _option("--separator", "CHAR", "What separates cells, such as ; or tab.")]
Header = Annotated[bool | None, _option("--header/--no-header", None, "Whether a row names the columns.")]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark: a point or a comma.")]
Encoding = Annotated[str, _option("--encoding", "NAME", "For text that is not UTF-8, such as utf-16 or cp1252.")]
Dates = Annotated[DateOrder | None, _option("--dates", None, "The order of day, month and year in 03/04/2026.")]
TimeColumn = Annotated[str | None, _option("--time-column", "NAME", "The column of times, by name or position.")]
EntityColumn = Annotated[str | None, _option("--entity-column", "NAME", "The column that says whose each row is.")]
SeriesColumns = Annotated[
    list[str] | None,
    _option("--series-column", "NAME", "A column that is a metric, though named like an id or a time."),
]
