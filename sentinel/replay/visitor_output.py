"""What `visitors` prints and writes. Findings go to standard output, and remarks on the input to standard error."""

import csv
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations
from pathlib import Path

from sentinel.common.atomic_write import replacing
from sentinel.common.errors import UserError
from sentinel.common.networks import packed_address
from sentinel.common.requests import MAX_NUMBERS
from sentinel.common.spreadsheet import as_text
from sentinel.common.text import printable
from sentinel.engine.alerts.alert import Alert, Event, moment
from sentinel.replay.visitors import Findings
from sentinel.serve.report import check_report_path
from sentinel.visitors import details, views
from sentinel.visitors.features import FEWEST_REQUESTS
from sentinel.visitors.panel import FEWEST_SEATED

_NAMED_MEMBERS = 3
_COLUMNS = (
    "visitor",
    "score",
    "flagged",
    "reason",
    "reason_time",
    "kind",
    "crawler",
    "exempt",
    "requests",
    "first",
    "last",
    "group",
)


def check_outputs(logs: list[Path], table: Path | None, blocked: Path | None, report: Path | None) -> None:
    """Before any work. A slip of the shell, as in `--out *.log`, must not cost a log."""
    outputs = {"--out": table, "--block-list": blocked, "--report": report}
    for (flag, one), (other_flag, other) in combinations(outputs.items(), 2):
        if one and other and one.resolve() == other.resolve():
            raise UserError(f"{flag} and {other_flag} name the same file")
    if report:
        check_report_path(report, logs)
    for path in filter(None, (table, blocked)):
        if path.is_dir() or not path.parent.is_dir():
            raise UserError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "no such folder"))
        if path.is_file():
            with path.open(errors="replace") as file:
                first = file.readline(200).strip()
            is_ours = not first or (first.startswith("visitor,") if path is table else packed_address(first))
            if not is_ours or any(log.exists() and log.samefile(path) for log in logs):
                raise UserError(f"{path} holds something else, and is not overwritten; give another name")


def write_table(path: Path, findings: Findings) -> None:
    text, time = lru_cache(1024)(as_text), lru_cache(1 << 16)(moment)
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows(
            (
                as_text(one.visitor),
                one.score,
                int(one.flagged),
                text(one.reason),
                one.reason_time and time(one.reason_time),
                text(one.kind),
                text(one.crawler),
                int(one.exempt),
                one.requests,
                time(one.first),
                time(one.last),
                one.group,
            )
            for one in findings.visitors()
        )


def write_block_list(path: Path, findings: Findings) -> None:
    with replacing(path) as file:
        file.writelines(f"{address}\n" for address in views.block_list(findings.tracker, findings.end))


def print_findings(findings: Findings, top: int) -> None:
    if not findings.tracker.turn and not findings.history.errors:
        print("0 requests")
    for site in views.sites(findings.tracker):
        flagged = findings.count_flagged(site)
        print(
            f"{site.requests:,} requests from {site.visitors:,} visitors: {site.judged:,} judged, {flagged:,} unusual"
        )
        if site.learning:
            enough = f"over {FEWEST_SEATED} visitors with {FEWEST_REQUESTS} requests each"
            print(f"Too few to judge in full: that takes {enough}.")
        _print_section("Groups", _group_lines(details.groups(findings.tracker, limit=_NAMED_MEMBERS)))
        listed = findings.ranked(top)
        _print_ranking(listed)
        if unlisted := flagged - sum(one.flagged for one in listed):
            print(f"and {unlisted:,} more unusual visitors; see --top and --out")
        _print_section("Kinds of visitor", [f"{count:9,}  {name}" for name, count in site.kinds.items()])
        _print_section("Site-wide alerts", _alert_lines(list(findings.alerts.values()), top))
        _print_section("Note", filter(None, [site.proxy_hint]))
    for remark in remarks(findings):
        print(f"sentinel: {printable(remark)}", file=sys.stderr)


def _print_ranking(visitors: list[views.Visitor]) -> None:
    if visitors:
        width = max(len("visitor"), *(len(printable(one.visitor)) for one in visitors))
        print(f"\n  score           {'visitor':{width}}  requests  reason")
        for one in visitors:
            said = [one.reason or one.kind, one.crawler and f"declares itself as {one.crawler}"]
            head = f"{one.score:7.2f}  {'unusual' * one.flagged:7}  {printable(one.visitor):{width}}"
            print(f"{head}{one.requests:10,}  {printable('; '.join(filter(None, said)))}")


def _group_lines(groups: list[details.Group]) -> Iterator[str]:
    for group in groups:
        yield f"  group {group.group}: {group.reason}"
        yield f"    {', '.join(group.members)} and others, which --out lists"


def _alert_lines(alerts: list[Alert], top: int) -> Iterator[str]:
    worst = sorted(alerts, key=lambda alert: -(alert.score or 0))[:top]
    for alert in sorted(worst, key=lambda alert: alert.start):
        yield str(Event("opened" if alert.active else "closed", alert))
    if len(alerts) > top:
        yield f"and {len(alerts) - top:,} milder ones; see --top"


def _print_section(title: str, lines: Iterable[str]) -> None:
    if text := "\n".join(map(printable, lines)):
        print(f"\n{title}:\n{text}")


def remarks(findings: Findings) -> Iterator[str]:
    tracker = findings.tracker
    yield from findings.history.notes
    if tracker.dropped:
        yield f"the {tracker.dropped:,} idlest visitors were dropped, unless flagged; see visitors.max_visitors"
    if refused := tracker.refused["feature_limit"]:
        yield f"{refused:,} numbers were left out, as only the first {MAX_NUMBERS} names become features"
    yield from findings.history.errors
