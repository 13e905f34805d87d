import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from sentinel.cli import file_options, options
from sentinel.cli.imports import without_collections
from sentinel.common.errors import UserError


def _of_prometheus(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading from Prometheus")


@file_options.reads_history
def command(
    reading: file_options.Reading,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="CSV, JSON or line protocol, plain or gzipped; - is standard input."),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write DIR/NAME.csv with a score for each input row.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the alerts and their charts as one web page.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Known incidents (start, end, entity): compare epsilons, and recommend one."),
    ] = None,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Deploys and other events (time, entity, kind, text).")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep what is learned in this folder, for `sentinel run`.")
    ] = None,
    config: options.Config = None,
    epsilon: options.Epsilon = None,
    prometheus: Annotated[str | None, _of_prometheus("--prometheus", "URL", "A server to read history from.")] = None,
    queries: Annotated[list[str] | None, _of_prometheus("--query", "PROMQL", "What to read; repeat for more.")] = None,
    since: Annotated[str, _of_prometheus("--since", "TIME", "The start: a date and time, or how long ago.")] = "15d",
    until: Annotated[str, _of_prometheus("--until", "TIME", "The end, written like --since.")] = "0s",
    step: Annotated[str, _of_prometheus("--step", "DURATION", "The time between samples.")] = "1m",
) -> None:
    """Run history through the detector, and print the alerts that it would have raised."""
    with without_collections():
        from sentinel.cli.progress import progress_bar
        from sentinel.config import load_settings
        from sentinel.ingest.tables.history import History, file_histories
        from sentinel.replay import printing
        from sentinel.replay.events import read_events
        from sentinel.replay.incidents import read_incidents
        from sentinel.replay.period import parse_duration, parse_moment
        from sentinel.replay.pool import replay_all
        from sentinel.replay.report_data import ReportData
        from sentinel.replay.run import Job
        from sentinel.replay.scores import score_files
        from sentinel.replay.tuning import EPSILONS
        from sentinel.serve.report import check_report_path, write_report

    settings, now = load_settings(config, epsilon=epsilon, state=state), time.time()
    read_options = reading(settings)
    if bool(files) == bool(prometheus) or (queries and not prometheus):
        raise UserError("replay takes either files (- is standard input), or --prometheus URL with a --query")
    if state and labels:
        raise UserError("--labels compares epsilons from a cold start, so it does not go with --state")
    if report:
        check_report_path(report, files or [])
    histories: list[History] = [*file_histories(files or [], read_options)]
    if prometheus:
        from sentinel.ingest.http.prometheus_history import PASSWORD_VARIABLE, PrometheusHistory

        start, end = (
            parse_moment(since, "--since", now, settings.zone),
            parse_moment(until, "--until", now, settings.zone),
        )
        every = parse_duration(step, "--step")
        password = os.environ.get(PASSWORD_VARIABLE, "")
        label = read_options.entity_column
        histories = [PrometheusHistory(prometheus, tuple(queries or ()), start, end, every, label, password)]
    incidents = read_incidents(labels, read_options, settings.zone) if labels else []
    recorded = tuple(read_events(events, read_options, settings.zone)) if events else ()
    names = [history.name for history in histories]
    outputs = score_files(scores, names, files or []) if scores else [None] * len(names)
    current = settings.detection.epsilon
    others = tuple(other for other in EPSILONS if labels and other != current)
    jobs = [
        Job(one, settings, now, output, others, bool(report), recorded)
        for one, output in zip(histories, outputs, strict=True)
    ]

    results, report_data = [], ReportData()
    with ExitStack() as stack:
        engine = None
        if state:
            from sentinel.replay.warm_start import learning_into_state

            engine = stack.enter_context(learning_into_state(settings, now))
        with replay_all(jobs, engine) as (coming, done), progress_bar("Replaying", lambda: sum(done) / len(done)):
            for result in coming:
                printing.print_result(result, current, with_alerts=not labels)
                results.append(result)
                if result.report_data:
                    report_data.absorb(result.report_data)
                    result.report_data = None  # a thousand files' worth would not fit in memory
        printing.print_summary(results, current)
    if report and any(result.rows for result in results):
        from sentinel.replay.reports import of_replay

        write_report(report, of_replay(results, report_data, current))
    if labels:
        printing.print_tuning(incidents, results, current)
    raise typer.Exit(1 if any(result.problems for result in results) else 0)
