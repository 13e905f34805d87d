"""The live models: batches in, events out. No I/O and no clock; the result does not depend on the batching."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.common.quantities import unit_of
from sentinel.common.samples import Batch, Labels, Shape
from sentinel.common.series_names import answers_to, metric_of
from sentinel.detector import counter
from sentinel.supervised.drift import new_detector
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.live_model import LiveModel, LiveState, ModelEvent
from sentinel.supervised.model import Model, ModelInfo
from sentinel.supervised.model_view import ModelView, view_of
from sentinel.supervised.pairing import Memory, Pairing, Reading
from sentinel.supervised.spec import ModelSpec

DTYPES = {"numbers": np.dtype(np.float64)}  # of the arrays that `restore` takes
_KNOWN_SHAPES = 200_000
SeriesOf = Callable[[Shape], Sequence[tuple[str, Labels]]]  # the engine's name and labels for each name of a shape
KindOf = Callable[[str, str], int]  # of an entity's series in the engine, as `counter` has them


class SavedModel(msgspec.Struct):
    model: str
    entity: str
    digest: str
    info: ModelInfo | None = msgspec.field(name="card")
    status: LiveState = msgspec.field(name="standing")
    memory: Memory
    shapes: dict[str, tuple[int, ...]]  # of its arrays, which lie one after another in "numbers"


class LiveModelsSnapshot(msgspec.Struct):
    """All that is not in an array."""

    saved: list[SavedModel] = []
    refused: int = 0


class _Route(NamedTuple):
    spec: ModelSpec
    columns: list[tuple[int, int, int, int]]  # the place in the row, and the rest of a `Reading`


class LiveModels:
    """Not thread-safe: a shell that reads it from other threads holds a lock."""

    def __init__(
        self,
        specs: Sequence[ModelSpec],
        series_of: SeriesOf = lambda _: (),
        kind_of: KindOf = lambda *_: counter.GUESSED_GAUGE,
    ) -> None:
        self._series_of, self._kind_of = series_of, kind_of
        self.refused = 0  # rows of entities past a block's `max_entities`
        self.specs = {spec.block.name: spec for spec in specs}
        self._running: dict[str, dict[str, tuple[Pairing, LiveModel]]] = {name: {} for name in self.specs}
        self.left_out: dict[str, set[str]] = {name: set() for name in self.specs}  # those entities, by model
        self._routes: dict[Shape, list[_Route]] = {}
        self._unused: set[Shape] = set()

    def warm_up(self) -> None:
        """Load river and the kernels, so that no message waits for them."""
        for spec in self.specs.values():
            new_detector()
            scratch, batch = (
                LiveModels([ModelSpec(msgspec.structs.replace(spec.block, entity="*"), spec.fitted)]),
                Batch(0.0),
            )
            values = np.arange(min(spec.warm_up, 300) + 2.0)[:, None].repeat(len(spec.series), axis=1)
            batch.add_table(Shape("", tuple(spec.series)), values[:, 0] + 1, values % 2)
            scratch.feed(batch)

    def feed(self, batch: Batch, is_paused: Callable[[str, float], bool] = lambda *_: False) -> list[ModelEvent]:
        """`is_paused` takes an entity and a time, and says that its row is to be neither judged nor learned."""
        if not self.specs or self._unused.issuperset(batch.shapes):
            return []
        events: list[ModelEvent] = []
        times, values, first_row, first_value = np.frombuffer(batch.times), np.frombuffer(batch.values), 0, 0
        with np.errstate(all="ignore"):
            for shape, count in zip(batch.shapes, batch.rows, strict=True):
                end_row, end_value = first_row + count, first_value + count * len(shape.names)
                if shape not in self._unused and (routes := self._routes_of(shape)):
                    rows = values[first_value:end_value].reshape(count, len(shape.names))
                    for time, row in zip(times[first_row:end_row].tolist(), rows, strict=True):
                        for route in () if is_paused(shape.entity, batch.arrived if time != time else time) else routes:
                            events += self._take(route, shape.entity, time, row, batch)
                first_row, first_value = end_row, end_value
        return events

    def keep_only(self, entities: Collection[str], now: float) -> list[ModelEvent]:
        """Drop the models of entities that have expired or were forgotten."""
        events = []
        for running in self._running.values():
            for entity in [entity for entity in running if entity not in entities]:
                events += running.pop(entity)[1].close(now)
        for name, left_out in self.left_out.items():
            if len(left_out) > len(entities):  # only then, for it takes long
                self.left_out[name] = left_out.intersection(entities)
        return events

    def close(self, entity: str, now: float) -> list[ModelEvent]:
        """End the entity's alerts, and keep its models."""
        lives = [running[entity][1] for running in self._running.values() if entity in running]
        return [event for live in lives for event in live.close(now)]

    def entities(self, model: str) -> list[str]:
        """Those that alert first, then the oldest."""
        running = self._running[model]
        return sorted(running, key=lambda entity: not running[entity][1].status.alerting)

    def unheard(self, model: str) -> list[str]:
        """Its series that no entity has sent."""
        pairings = [pairing for pairing, _ in self._running.get(model, {}).values()]
        names = self.specs[model].series if model in self.specs else ()
        return [name for at, name in enumerate(names) if not any(pairing.has_come(at) for pairing in pairings)]

    def views_of(self, model: str, entities: Iterable[str], most_coefficients: int = 100) -> list[ModelView]:
        """Of those that are still there. A model with more coefficients than that shows none."""
        running = self._running[model]
        return [view_of(*running[entity], most_coefficients) for entity in entities if entity in running]

    def views(self, most_coefficients: int = 100) -> list[ModelView]:
        return [view for item in self._running.items() for view in self.views_of(*item, most_coefficients)]

    def snapshot(self) -> tuple[LiveModelsSnapshot, dict[str, Floats]]:
        """The snapshot is no copy: it is good only until the next change."""
        snapshot, arrays = LiveModelsSnapshot(refused=self.refused), [np.zeros(0)]
        for name, running in self._running.items():
            for entity, (pairing, live) in running.items():
                info, state = (live.model.info, live.model.learner.state) if live.model else (None, {})
                arrays += [array.ravel() for array in state.values()]
                shapes = {part: array.shape for part, array in state.items()}
                snapshot.saved.append(
                    SavedModel(name, entity, live.spec.digest, info, live.status, pairing.memory(), shapes)
                )
        return snapshot, {"numbers": np.concatenate(arrays)}

    def restore(self, snapshot: LiveModelsSnapshot, arrays: Mapping[str, Floats], now: float) -> list[ModelEvent]:
        """Take over a snapshot. A model whose block is gone, or now means another model, starts afresh."""
        self.refused, events, rest = snapshot.refused, [], arrays["numbers"]
        for saved in snapshot.saved:
            spec, state = self.specs.get(saved.model), {}
            for part, shape in saved.shapes.items():
                state[part], rest = rest[: math.prod(shape)].reshape(shape), rest[math.prod(shape) :]
            fits, model = spec and spec.digest == saved.digest and fnmatchcase(saved.entity, spec.block.entity), None
            try:
                model = Model.restore(saved.info, state) if fits and saved.info else None
            except ValueError:  # wild input has ruined it, which must not keep the daemon from starting
                fits = False
            if spec and fits:
                live = self._start(spec, saved.entity, model, saved)
                if model and spec.learns:
                    model.add_classes(saved.status.classes)
                if not spec.alerts_on_error and not spec.alert_classes:
                    events += live.close(now)
            elif saved.status.alerting:
                events.append(ModelEvent("closed", saved.model, saved.entity, now))
        return events

    def _start(self, spec: ModelSpec, entity: str, model: Model | None, saved: SavedModel | None = None) -> LiveModel:
        info, memory = spec.info, saved.memory if saved else None
        pairing = Pairing(len(info.features), bool(info.targets), spec.block.hold_seconds, memory)
        live = LiveModel(spec, entity, model, saved.status if saved else None)
        self._running[spec.block.name][entity] = pairing, live
        return live

    def forget_routes(self) -> None:
        self._routes.clear()
        self._unused.clear()

    def _places(self, shape: Shape, wanted: Sequence[str]) -> dict[str, int]:
        """Where the shape has these series, under the names that they came with or those that the engine gave them."""
        places = {name: shape.names.index(name) for name in wanted if name in shape.names}
        if not set(map(metric_of, wanted)).isdisjoint(map(metric_of, shape.names)):
            for place, series in enumerate(self._series_of(shape)):
                places |= {name: place for name in wanted if answers_to(name, *series)}
        return places

    def _routes_of(self, shape: Shape) -> list[_Route]:
        if shape in self._routes:
            return self._routes[shape]
        if len(self._routes) + len(self._unused) >= _KNOWN_SHAPES:
            self.forget_routes()
        routes = []
        for spec in self.specs.values():
            if fnmatchcase(shape.entity, spec.block.entity) and (places := self._places(shape, spec.series)):
                used = ((places[name], at, name) for at, name in enumerate(spec.series) if name in places)
                columns = [
                    (place, at, self._kind(spec, shape, place, name), counter.hint_of(name)) for place, at, name in used
                ]
                routes.append(_Route(spec, columns))
        if routes:
            self._routes[shape] = routes
        else:
            self._unused.add(shape)
        return routes

    def _kind(self, spec: ModelSpec, shape: Shape, place: int, name: str) -> int:
        if shape.names[place] in shape.counters or name in spec.block.counters:
            return counter.COUNTER
        # A file was fitted on its columns as they stood, and a class is no amount.
        if (
            spec.fitted
            or shape.names[place] in shape.gauges
            or (spec.info.classes is not None and name in spec.info.targets)
        ):
            return counter.GAUGE
        known = self._series_of(shape)
        return self._kind_of(shape.entity, known[place][0] if known else name)

    def _take(self, route: _Route, entity: str, time: float, row: Floats, batch: Batch) -> Iterator[ModelEvent]:
        spec, running = route.spec, self._running[route.spec.block.name]
        samples = [
            Reading(at, float(row[place]), kind, hint)
            for place, at, kind, hint in route.columns
            if math.isfinite(row[place])
        ]
        if not samples:
            return
        if entity not in running:
            if len(running) >= spec.block.max_entities:
                self.refused += 1
                self.left_out[spec.block.name].add(entity)
                return
            self.left_out[spec.block.name].discard(entity)
            self._start(spec, entity, spec.first_model())
        pairing, live = running[entity]
        revisions, rows = pairing.revisions, list(pairing.add(samples, time, batch.arrived, batch.catching_up))
        if pairing.revisions != revisions and not spec.fitted:  # what it has learned is of another quantity
            yield from live.close(batch.arrived if math.isnan(time) else time)
            running[entity] = pairing, (live := LiveModel(spec, entity, None))
        for joined in rows:
            yield from (_in_its_terms(event, spec, pairing) for event in live.take(joined))


def _in_its_terms(event: ModelEvent, spec: ModelSpec, pairing: Pairing) -> ModelEvent:
    """A rate is called one, and the usual range of what was never negative ends at zero."""
    if not event.blame:
        return event
    [blamed] = event.blame
    at = spec.series.index(blamed.series)
    low = blamed.low if pairing.is_signed(at) else min(max(blamed.low, 0.0), blamed.high)
    is_rate = pairing.is_rate(at)
    blamed = msgspec.structs.replace(blamed, is_rate=is_rate, unit=unit_of(blamed.series, is_rate), low=low)
    return msgspec.structs.replace(event, summary=str(blamed), blame=(blamed,))
