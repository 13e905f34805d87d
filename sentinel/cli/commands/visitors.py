from pathlib import Path
from typing import Annotated

import typer

from sentinel.cli import options
from sentinel.cli.imports import without_collections


def command(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG", help="One site's logs, plain or gzipped; - is standard input.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write a row for every visitor.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the findings and their charts as one web page.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many visitors, and alerts, to print.")] = 20,
    block_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the addresses to block as of the end of the logs.")
    ] = None,
    log_format: Annotated[
        str | None,
        typer.Option(metavar="FORMAT", help="Your own format, as nginx's log_format or Apache's LogFormat spells it."),
    ] = None,
    config: options.Config = None,
) -> None:
    """Rank a website's visitors by how unusual they are, and say why."""
    import time

    from msgspec.structs import replace

    from sentinel.common.errors import UserError
    from sentinel.config import load_settings

    settings = load_settings(config)
    visitors = settings.visitors
    if log_format:
        try:
            visitors = replace(visitors, log_format=log_format)
        except ValueError as error:
            raise UserError(f"--log-format: {error}") from None
    if block_list:
        if visitors.hash_key:
            raise UserError("--block-list needs the addresses that visitors.hash_key hides")
        visitors = replace(visitors, block_list=True)
    if not report:  # nothing else would show it
        visitors = replace(visitors, keep_evidence=False)

    with without_collections():
        from sentinel.replay import visitor_output
        from sentinel.replay.visitors import replay_logs

    visitor_output.check_outputs(logs, out, block_list, report)
    findings = replay_logs(logs, "site", settings, visitors, time.time(), for_report=bool(report))
    if findings.tracker.turn or not findings.history.errors:
        if out:
            visitor_output.write_table(out, findings)
        if block_list:
            visitor_output.write_block_list(block_list, findings)
        if report and findings.recorder:
            from sentinel.replay.reports import of_visitors
            from sentinel.serve.report import write_report

            write_report(report, of_visitors(findings, findings.recorder.finish(), logs))
    visitor_output.print_findings(findings, top)
    if findings.history.errors:
        raise typer.Exit(1)
