"""Options of the commands that read tables. Each overrides what the reader would tell from the file."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentinel.ingest.tables.options import DateOrder, ReadOptions

if TYPE_CHECKING:
    from sentinel.config import Settings

Reading = Callable[["Settings"], ReadOptions]


def _option(names: str, metavar: str | None, text: str) -> Any:
    return typer.Option(names, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading files")


FilesOrDaemon = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE", help="Files as for `replay`. Without files, ask the running daemon."),
]
Separator = Annotated[str | None, _option("--separator", "CHAR", "What separates cells, such as ; or tab.")]
Header = Annotated[bool | None, _option("--header/--no-header", None, "Whether a row names the columns.")]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark: a point or a comma.")]
Encoding = Annotated[str, _option("--encoding", "NAME", "For text that is not UTF-8, such as utf-16 or cp1252.")]
Dates = Annotated[DateOrder | None, _option("--dates", None, "The order of day, month and year in 03/04/2026.")]
TimeColumn = Annotated[str | None, _option("--time-column", "NAME", "The column of times, by name or position.")]
EntityColumn = Annotated[
    str | None, _option("--entity-column", "NAME", "The column that names each row's host or device.")
]
SeriesColumns = Annotated[
    list[str] | None,
    _option("--series-column", "NAME", "Learn this column, even if it looks like an id or a time."),
]


def _read_options(
    settings: "Settings",
    time_column: TimeColumn = None,
    entity_column: EntityColumn = None,
    series_column: SeriesColumns = None,
    dates: Dates = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    encoding: Encoding = "utf-8-sig",
) -> ReadOptions:
    series, kept = tuple(series_column or ()), settings.ingest.keep_series
    return ReadOptions(separator, header, decimal, encoding, dates, time_column, entity_column, series, kept)


def reads_history(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options above, in place of its first parameter, which is a `Reading`."""
    own, shared = (list(inspect.signature(each).parameters.values())[1:] for each in (command, _read_options))

    @wraps(command)
    def with_options(**given: Any) -> None:
        flags = {each.name: given.pop(each.name) for each in shared}
        command(partial(_read_options, **flags), **given)

    vars(with_options)["__signature__"] = inspect.Signature(own + shared)
    with_options.__annotations__ = {each.name: each.annotation for each in own + shared}
    return with_options
