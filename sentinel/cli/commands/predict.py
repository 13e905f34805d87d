import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sentinel.cli import file_options
from sentinel.common.errors import UserError


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `sentinel fit` saved.")],
    data: Annotated[
        str | None, typer.Argument(metavar="DATA.csv", help="A table (- is standard input), or one row: 1650,3.")
    ] = None,
    row: Annotated[str | None, typer.Option(metavar="VALUES", help="One row: -4,3 or rooms=3,size=1650.")] = None,
    separator: file_options.Separator = None,
    decimal: file_options.Decimal = None,
    header: file_options.Header = None,
    encoding: file_options.Encoding = "utf-8-sig",
) -> None:
    """Print a model's prediction for each row, as CSV."""
    from sentinel.cli.progress import note, progress_bar
    from sentinel.ingest.tables.options import ReadOptions
    from sentinel.supervised import model_file, predict
    from sentinel.supervised.open_table import open_table

    if (data is None) == (row is None):
        raise UserError("predict takes either a table, or one row with --row")
    loaded, reading = model_file.load(model), ReadOptions(separator, header, decimal, encoding)
    if data is None or (predict.looks_like_row(data) and not os.path.lexists(data)):
        sys.stdout.buffer.write(predict.predict_row(loaded, row or data or "", decimal or "."))
        return
    with open_table(Path(data), reading, note) as table:
        if sys.stdout.isatty():  # the rows themselves show the progress
            sys.stdout.buffer.writelines(predict.predict_table(loaded, table, note))
            return
        with progress_bar("Predicting", lambda: table.source.progress):
            sys.stdout.buffer.writelines(predict.predict_table(loaded, table, note))
