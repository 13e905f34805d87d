"""Resolves the shapes of a batch to rows, once per shape and not once per value.

A layout is a run of 32-bit integers: the entity's row, the shape's width, the layout's own length, and a row for
each name. Then, for each derived series that the shape feeds: its row, its program's length, and the program.
"""

from array import array
from collections.abc import Callable
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import NOBODY
from sentinel.common.samples import Batch, Picked, Shape
from sentinel.engine.registry.layout_cache import LayoutCache
from sentinel.engine.registry.naming import Naming, Sighting
from sentinel.engine.registry.registry import Registry
from sentinel.engine.rules.formula import Formula, Operation, parse_formula

_SPARE_COLUMNS = 100_000  # the cache is emptied when it names this many more than twice the series


class Layouts:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known = LayoutCache()
        self._crowded: set[str] = set()  # the entities with a layout that a limit has left gaps in
        self._derived = [(spec, parse_formula(spec.formula)) for spec in registry.settings.derived]
        self._constants = [term for _, formula in self._derived for term in formula if isinstance(term, float)]
        self.constants = np.array(self._constants, np.float64)
        self.refused = ""  # the latest entity that a limit on series held back

    def resolve(self, batch: Batch, run: Callable[[NDArray[np.int32], int], None]) -> None:
        """Series that are new get their rows here. `run` takes the layouts of the batch's first so many shapes, end to
        end: at last of all, and before that wherever a name depends on the rows so far.
        """
        shapes = Picked.of(batch.shapes)
        if (joined := self._known.joined(shapes)) is None:
            joined = np.frombuffer(self._resolve_with_new_shapes(batch, shapes, run), np.int32)
        run(joined, len(shapes))

    def drop(self, entity: str) -> None:
        if (row := self._registry.entity_rows.get(entity)) is not None:
            self._known.drop(row)

    def drop_refusals(self) -> None:
        """There may be room now."""
        while self._crowded:
            self.drop(self._crowded.pop())

    def _resolve_with_new_shapes(
        self, batch: Batch, shapes: Picked, run: Callable[[NDArray[np.int32], int], None]
    ) -> bytearray:
        if self._known.columns > 2 * len(self._registry.series_table) + _SPARE_COLUMNS:
            self._known.clear()
        times, values = np.frombuffer(batch.times), np.frombuffer(batch.values)
        times = np.where(np.isfinite(times), times, batch.arrived)
        joined, start, row, resolved, done = bytearray(), 0, 0, 0, 0

        def catch_up() -> None:
            nonlocal done
            if done < resolved:
                run(np.frombuffer(joined, np.int32), done := resolved)

        naming = Naming(self._registry, catch_up)
        for shape, pick, rows in zip(shapes, shapes.picks.tolist(), batch.rows, strict=True):
            end = start + rows * len(shape.names)
            if not (layout := self._known.get(shape, pick)):
                table = values[start:end].reshape(rows, len(shape.names))
                first, last, firsts = (times[row], times[row + rows - 1], table[0].tolist()) if rows else (0, 0, [])
                present = np.logical_or.reduce(np.isfinite(table)).tolist()
                layout = self._build(shape, pick, naming, Sighting(float(first), float(last), firsts, present))
            joined += layout
            start, row, resolved = end, row + rows, resolved + 1
        return joined

    def _build(self, shape: Shape, pick: int, naming: Naming, seen: Sighting) -> bytes:
        registry, before = self._registry, len(self._registry.series_table)
        slots = naming.slots(shape, seen)
        lacking = [present for present, slot in zip(seen.present, slots, strict=True) if slot == NOBODY]
        if any(lacking):
            self.refused = shape.entity
        programs = self._programs(shape.entity, set(slots)) if self._derived else []
        if self._derived and len(registry.series_table) > before:
            self.drop(shape.entity)  # a formula that another shape feeds may have all its operands now
        row = registry.entity_rows.get(shape.entity, NOBODY)
        if shape.has_device_clock and row != NOBODY:
            registry.entities["has_device_clock"][row] = True
        layout = array("i", [row, len(slots), 3 + len(slots) + len(programs), *slots, *programs]).tobytes()
        if all(lacking) and row != NOBODY and naming.is_settled:
            if lacking:
                self._crowded.add(shape.entity)
            self._known.put(shape, pick, layout)
        return layout

    def _programs(self, entity: str, fed: set[int]) -> list[int]:
        programs: list[int] = []
        registry = self._registry
        fed.discard(NOBODY)
        for spec, formula in self._derived:
            if not fnmatchcase(entity, spec.entity) or registry.find(entity, spec.name) in fed:
                continue
            operands = {term: registry.find_as_written(entity, term) for term in formula if isinstance(term, str)}
            if (
                NOBODY not in operands.values()
                and not fed.isdisjoint(operands.values())
                and (slot := registry.admit(entity, spec.name, False)) >= 0
            ):
                programs += [slot, 2 * len(formula), *self._encode(operands, formula)]
                fed.add(slot)
        return programs

    def _encode(self, operands: dict[str, int], formula: Formula) -> list[int]:
        program: list[int] = []
        for term in formula:
            if isinstance(term, str):
                program += [Operation.SERIES, operands[term]]
            elif isinstance(term, float):
                program += [Operation.NUMBER, self._constants.index(term)]
            else:
                program += [term, 0]
        return program
