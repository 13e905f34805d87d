from collections import deque
from pathlib import Path
from typing import Annotated, Any

import typer

from sentinel.cli import file_options
from sentinel.common.errors import UserError
from sentinel.supervised.learners.options import Covariance, Kind, Options, Similarity, Task


def _of(panel: str, metavar: str | None, text: str, default: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default or False, rich_help_panel=panel)


_COLUMNS, _KINDS, _MLP = "Columns, by name or position", "Options of the kinds", "Options of mlp"


def command(
    context: typer.Context,
    kind: Annotated[
        Kind, typer.Argument(metavar="KIND", help="gaussian, kmeans, linear, logistic, centroid, knn or mlp.")
    ],
    data: Annotated[Path, typer.Argument(metavar="DATA.csv", help="A table, plain or gzipped; - is standard input.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the model: .png, .svg or .pdf.")] = None,
    resume: Annotated[
        Path | None, typer.Option("--resume", "--continue", metavar="MODEL", help="Continue from a saved model.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same model.")] = None,
    target: Annotated[list[str] | None, _of(_COLUMNS, "A,B", "What to predict.", "the last column")] = None,
    features: Annotated[list[str] | None, _of(_COLUMNS, "A,B", "What to learn from.", "all other numbers")] = None,
    ignore: Annotated[list[str] | None, _of(_COLUMNS, "A,B", "What to leave out.")] = None,
    covariance: Annotated[Covariance | None, _of(_KINDS, None, "gaussian: the covariance.", "per-feature")] = None,
    epsilon: Annotated[
        float | None, _of(_KINDS, "E", "gaussian: flag rows below this share of the peak density.", "flags 1 in 1,000")
    ] = None,
    labelled: Annotated[
        Path | None, _of(_KINDS, "FILE", "gaussian: pick epsilon from rows that end in 1 (anomaly) or 0.")
    ] = None,
    k: Annotated[int | None, _of(_KINDS, "N", "kmeans: clusters. knn: neighbours.", "3; 5")] = None,
    l2: Annotated[float | None, _of(_KINDS, "X", "linear, logistic, mlp: the penalty on large weights.")] = None,
    by: Annotated[Similarity | None, _of(_KINDS, None, "centroid: how rows are compared.", "distance")] = None,
    window: Annotated[int | None, _of(_KINDS, "N", "knn: how many rows to keep.", "5000")] = None,
    scale: Annotated[bool | None, _of(_KINDS, None, "kmeans, centroid, knn: standardise features.", "scale")] = None,
    layers: Annotated[str | None, _of(_MLP, "N,N", "The sizes of the hidden layers, or none.", "32")] = None,
    activation: Annotated[
        str | None, _of(_MLP, "F,F", "sigmoid, tanh, linear, gaussian or relu; one, or one per layer.", "sigmoid")
    ] = None,
    learning_rate: Annotated[float | None, _of(_MLP, "X", "The optimiser's step size.", "0.02")] = None,
    momentum: Annotated[float | None, _of(_MLP, "X", "The optimiser's momentum.", "0.9")] = None,
    epochs: Annotated[int | None, _of(_MLP, "N", "Passes over the rows.", "by the table's size")] = None,
    target_error: Annotated[float | None, _of(_MLP, "X", "Stop at this loss.")] = None,
    task: Annotated[Task | None, _of(_MLP, None, "What the target holds.", "detected")] = None,
    separator: file_options.Separator = None,
    decimal: file_options.Decimal = None,
    header: file_options.Header = None,
    encoding: file_options.Encoding = "utf-8-sig",
) -> None:
    """Train a model on a table, and save it."""
    from sentinel.cli.progress import note, progress_bar
    from sentinel.ingest.tables.options import ReadOptions
    from sentinel.supervised import columns, fit, model_file
    from sentinel.supervised.model import Model
    from sentinel.supervised.open_table import open_table
    from sentinel.supervised.report import report

    flags = context.params | {
        "layers": [] if layers == "none" else layers and layers.replace(",", " ").split(),
        "activation": activation and activation.lower().replace(",", " ").split(),
    }
    given = {name: flags[name] for name in Options.__struct_fields__ if flags[name] is not None}
    options, reading = fit.make_options(kind, given), ReadOptions(separator, header, decimal, encoding)
    if labelled and (kind != "gaussian" or epsilon is not None):
        raise UserError("--labelled picks the epsilon of gaussian; it goes with no other kind, nor with --epsilon")
    if resume and (features or ignore):
        raise UserError("a saved model keeps its columns, so --resume goes without --features and --ignore")
    model_file.check_destination(out)
    if plot:
        from sentinel.supervised import plot as drawing

        drawing.check_destination(plot, out)

    shares, f1 = deque([0.0], maxlen=1), None
    with open_table(data, reading, note) as table, progress_bar("Learning", lambda: shares[0]):
        if resume:
            model = fit.resume(model_file.load(resume), kind, given)
            columns.check_same_targets(table, model.info, target or ())
        else:
            choice = columns.ColumnChoice(target or (), features or (), ignore or ())
            model = Model(columns.choose(table, kind, options, choice, note))
        fitted = fit.fit(table, model, note, shares.append)
    if labelled:
        with open_table(labelled, reading, note) as table:
            f1 = fit.pick_epsilon(table, model, note)
    model_file.save(model, out)
    if plot:
        drawing.plot(fitted, plot)
    print("\n".join(report(fitted, f1)))
