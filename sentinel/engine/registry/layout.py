"""Resolves the shapes of a batch to rows, once per shape and not once per value.

A layout is a run of 32-bit integers: the entity's row, the shape's width, the layout's own length, and a row for
each name. Then, for each derived series that the shape feeds: its row, its program's length, and the program.
"""

from array import array
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import NOBODY
from sentinel.common.samples import Batch, Shape
from sentinel.engine.registry.registry import Registry
from sentinel.engine.rules.formula import Formula, Operation, parse_formula

_SPARE_COLUMNS = 100_000  # the cache is emptied when it names this many more than twice the series


class Layouts:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known: dict[Shape, bytes] = {}
        self._shapes_of: dict[str, list[Shape]] = {}
        self._columns = 0
        self._derived = [(spec, parse_formula(spec.formula)) for spec in registry.settings.derived]
        self._constants = [term for _, formula in self._derived for term in formula if isinstance(term, float)]
        self.constants = np.array(self._constants, np.float64)
        self.refused = ""  # the latest entity that a limit on series held back

    def resolve(self, batch: Batch) -> NDArray[np.int32]:
        """The layouts of the batch's shapes, end to end. Series that are new get their rows here."""
        try:
            joined = bytearray().join(map(self._known.__getitem__, batch.shapes))
        except KeyError:
            joined = self._resolve_with_new_shapes(batch)
        return np.frombuffer(joined, np.int32)

    def drop(self, entity: str) -> None:
        for shape in self._shapes_of.pop(entity, ()):
            self._columns -= len(shape.names)
            del self._known[shape]

    def _resolve_with_new_shapes(self, batch: Batch) -> bytearray:
        if self._columns > 2 * len(self._registry.series_table) + _SPARE_COLUMNS:
            self._known, self._shapes_of, self._columns = {}, {}, 0
        finite = np.isfinite(np.frombuffer(batch.values))
        joined, start = bytearray(), 0
        for shape, rows in zip(batch.shapes, batch.rows, strict=True):
            end = start + rows * len(shape.names)
            joined += self._known.get(shape) or self._build(shape, finite[start:end].reshape(rows, len(shape.names)))
            start = end
        return joined

    def _build(self, shape: Shape, finite: NDArray[np.bool_]) -> bytes:
        registry, before = self._registry, len(self._registry.series_table)
        slots = []
        for name, present in zip(shape.names, np.logical_or.reduce(finite).tolist(), strict=True):
            exists = present or registry.find(shape.entity, name) != NOBODY
            declared = name in shape.counters, name in shape.gauges
            slots.append(registry.admit(shape.entity, name, *declared) if exists else NOBODY)
            if present and slots[-1] == NOBODY:
                self.refused = shape.entity
        programs = self._programs(shape) if self._derived else []
        if self._derived and len(registry.series_table) > before:
            self.drop(shape.entity)  # a formula that another shape feeds may have all its operands now
        row = registry.entity_rows.get(shape.entity, NOBODY)
        layout = array("i", [row, len(slots), 3 + len(slots) + len(programs), *slots, *programs]).tobytes()
        if NOBODY not in slots and row != NOBODY:
            self._known[shape] = layout
            self._shapes_of.setdefault(shape.entity, []).append(shape)
            self._columns += len(slots)
        return layout

    def _programs(self, shape: Shape) -> list[int]:
        programs: list[int] = []
        fed = set(shape.names)
        for spec, formula in self._derived:
            operands = {term for term in formula if isinstance(term, str)}
            if (
                fnmatchcase(shape.entity, spec.entity)
                and spec.name not in fed
                and not fed.isdisjoint(operands)
                and all(self._registry.find(shape.entity, name) != NOBODY for name in operands)
                and (slot := self._registry.admit(shape.entity, spec.name, False)) >= 0
            ):
                programs += [slot, 2 * len(formula), *self._encode(shape.entity, formula)]
                fed.add(spec.name)
        return programs

    def _encode(self, entity: str, formula: Formula) -> list[int]:
        program: list[int] = []
        for term in formula:
            if isinstance(term, str):
                program += [Operation.SERIES, self._registry.find(entity, term)]
            elif isinstance(term, float):
                program += [Operation.NUMBER, self._constants.index(term)]
            else:
                program += [term, 0]
        return program
