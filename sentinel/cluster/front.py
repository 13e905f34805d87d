"""A worker's HTTP side. The page and the guard are the daemon's; the API asks every partition, wherever it is."""

import queue
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import ServiceUnavailable
from werkzeug.test import EnvironBuilder

from sentinel.cluster import merge, scrape
from sentinel.cluster.context import Tools
from sentinel.cluster.partitions.incident_views import PartitionAlerts
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.partitions.shard import Shard
from sentinel.cluster.partitions.sources import MOVED, PartitionSource, WorkerSource
from sentinel.cluster.rabbitmq.rpc import Answer, Peers, Question
from sentinel.cluster.routing.inlet import Inlet
from sentinel.common.exposition import CONTENT_TYPE
from sentinel.engine.alerts.alert import FLEET
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.serve.api import as_json
from sentinel.serve.app import make_app
from sentinel.serve.settings import HttpSettings
from sentinel.serve.source import Health

_PATIENCE = 6.0  # seconds for all partitions to answer; longer than one waits for a command
_ASK_AGAIN = 0.5
_SHOWN = 10  # partitions, in an error
_ROLL, _ROLL_PATIENCE = "roll", 2.0  # no path of HTTP's


class Front:
    def __init__(
        self,
        tools: Tools,
        inlets: list[Inlet],
        partitions: list[Partition],
        health: Callable[[], Health],
        inputs: Callable[[], Inputs],
    ) -> None:
        self._tools, self._inlets, self._partitions, self._health, self._inputs = (
            tools,
            inlets,
            partitions,
            health,
            inputs,
        )
        self.peers = Peers(tools, self._answer_here)
        self.configure()

    def configure(self) -> None:
        settings = self._tools.settings
        source = WorkerSource(Shard.empty(0, settings, self._tools.declared), self._health, self._inputs)
        # Behind the guard, so on default terms.
        self._inside = HttpSettings(
            entity_budget=settings.http.entity_budget, series_budget=settings.http.series_budget
        )
        self._own_app = make_app(source, self._inside)
        self._partition_apps: dict[int, Flask] = {}
        app = make_app(source, settings.http)
        app.before_request(self._intercept)  # after the guard, which `make_app` has added
        self._app = app

    def answer(self, environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return self._app(environment, start_response)

    def rolls(self) -> dict[int, PartitionAlerts]:
        """Of the partitions that answer in time."""
        rolls = {}
        with suppress(ServiceUnavailable):
            for answer in self._gather(Question("GET", _ROLL, b"", "", b""), _ROLL_PATIENCE):
                rolls[answer.covers[0]] = msgspec.msgpack.decode(answer.body, type=PartitionAlerts)
        return rolls

    def _intercept(self) -> Response | None:
        if request.url_rule is None or request.method == "OPTIONS":
            return None
        method = "GET" if request.method == "HEAD" else request.method
        question = Question(method, request.path, request.query_string, request.content_type or "", request.get_data())
        if request.path == "/metrics":
            return self._scrape(question)
        return self._ask(question) if request.path.startswith("/api/") else None

    def _scrape(self, question: Question) -> Response:
        own = _call(self._own_app, question, []).body
        answers = list(self._ask_partitions(question, range(len(self._partitions))))
        pages = {answer.covers[0]: answer.body for answer in answers}
        if failed := next((answer for answer in answers if answer.status != HTTPStatus.OK), None):
            return _as_response(failed)
        return Response(scrape.combine(own, pages, self._health().rejected), content_type=CONTENT_TYPE)

    def _ask(self, question: Question) -> Response:
        is_merged = question.path in merge.OF_JSON or question.path == merge.OF_LINES
        answers = []
        for answer in self._gather(question):
            concerns_all = answer.status == HTTPStatus.OK and (is_merged or _changes_an_incident(question, answer))
            if answer.status != HTTPStatus.NOT_FOUND and not concerns_all:
                return _as_response(answer)
            answers.append(answer)
        answers.sort(key=lambda answer: answer.covers)
        if not (bodies := [answer.body for answer in answers if answer.status == HTTPStatus.OK]):
            return _as_response(answers[0])
        if not is_merged:
            return _as_response(next(answer for answer in answers if answer.status == HTTPStatus.OK))
        if question.path == merge.OF_LINES:
            return Response(merge.lines(bodies), mimetype="text/plain")
        return as_json(merge.OF_JSON[question.path](list(map(msgspec.json.decode, bodies)), request.args))

    def _gather(self, question: Question, patience: float = _PATIENCE) -> Iterator[Answer]:
        """Each partition's answer. A list without one of them would be wrong, so that is an error."""
        kind, count = (
            ("inlet", len(self._inlets)) if question.path == merge.OF_INLETS else ("partition", len(self._partitions))
        )
        missing, deadline = set(range(count)), time.monotonic() + patience
        with self.peers.asking(question) as answers:
            while missing:
                if time.monotonic() > deadline:
                    numbers = ", ".join(map(str, sorted(missing)[:_SHOWN]))
                    abort(503, self._health().problem or f"no worker answers for {kind} {numbers}; try again")
                question.wanted = sorted(missing)
                if len(self._here(question)) < len(missing):
                    self.peers.send(question)
                for answer in self._answer_here(question):
                    answers.put(answer)
                with suppress(queue.Empty):
                    while missing:
                        answer = answers.get(timeout=_ASK_AGAIN)
                        if missing.intersection(answer.covers):
                            missing.difference_update(answer.covers)
                            yield answer

    def _here(self, question: Question) -> list[int]:
        if question.path == merge.OF_INLETS:
            return [inlet.number for inlet in self._inlets if inlet.lease.held and inlet.number in question.wanted]
        return [each.number for each in self._partitions if each.tenure and each.number in question.wanted]

    def _answer_here(self, question: Question) -> Iterator[Answer]:
        numbers = self._here(question)
        if question.path == _ROLL:
            for number in numbers:
                if tenure := self._partitions[number].tenure:
                    yield Answer([number], HTTPStatus.OK, "", msgspec.msgpack.encode(tenure.shard.view_alerts()))
        elif question.path != merge.OF_INLETS:
            yield from self._ask_partitions(question, numbers)
        elif numbers:
            yield _call(self._own_app, question, numbers)

    def _ask_partitions(self, question: Question, numbers: Iterable[int]) -> Iterator[Answer]:
        for number in numbers:
            if (partition := self._partitions[number]).tenure:
                if (app := self._partition_apps.get(number)) is None:
                    app = self._partition_apps[number] = make_app(PartitionSource(partition), self._inside)
                if (answer := _call(app, question, [number])).status != MOVED:
                    yield answer


def _call(app: Flask, question: Question, covers: list[int]) -> Answer:
    environment = EnvironBuilder(
        method=question.method, content_type=question.content_type, data=question.body
    ).get_environ()
    environment["PATH_INFO"] = question.path.encode().decode("latin-1")
    environment["QUERY_STRING"] = question.query.decode("latin-1")
    response = Response.from_app(app, environment, buffered=True)
    return Answer(covers, response.status_code, response.content_type, response.get_data())


def _changes_an_incident(question: Question, answer: Answer) -> bool:
    """Every partition has a copy of it, and all must take the change."""
    return question.method == "POST" and msgspec.json.decode(answer.body).get("entity") == FLEET


def _as_response(answer: Answer) -> Response:
    return Response(answer.body, answer.status, content_type=answer.content_type)
