"""Fetches the coming row's series while this row's are worked on, since a large fleet does not fit the cache.

Each pass over a row asks for another part: the processor stalls when it is asked for much at once.
The coming entity most likely keeps this one's rhythm, so it needs what this one does.
"""

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import CACHE_LINE, prefetch
from sentinel.detector.entity_model import ENTITY_MODEL
from sentinel.detector.forecast.history import HISTORY
from sentinel.detector.series_model import CHECK_FROM, EVIDENCE_UNTIL, MODEL, SAMPLE_FROM, TOUCHED_UNTIL
from sentinel.engine import chart_history
from sentinel.engine.arrays import Integers, LoopArrays
from sentinel.engine.registry.records import ENTITY, SERIES

_SERIES_BYTES, _MODEL_BYTES, _HISTORY_BYTES = SERIES.itemsize, MODEL.itemsize, HISTORY.itemsize
_ENTITY_BYTES, _EVIDENCE_BYTES = ENTITY.itemsize, ENTITY_MODEL.itemsize
_MIDDLE = (SAMPLE_FROM + TOUCHED_UNTIL) // 2


@kernel
def entity(state: LoopArrays, row: int) -> None:
    prefetch(state.entities, row, 0, _ENTITY_BYTES)
    prefetch(state.entity_evidence, row, 0, _EVIDENCE_BYTES)


@kernel
def series(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.series, coming[at], 0, _SERIES_BYTES)


@kernel
def model_head(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.series_models, coming[at], SAMPLE_FROM, _MIDDLE)


@kernel
def model_tail(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.series_models, coming[at], _MIDDLE + CACHE_LINE, TOUCHED_UNTIL)


@kernel
def chart(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.histories, coming[at], 0, chart_history.HEAD_BYTES)


@kernel
def for_a_check(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.series_models, coming[at], CHECK_FROM, SAMPLE_FROM)
        prefetch(state.series_models, coming[at], TOUCHED_UNTIL, EVIDENCE_UNTIL)


@kernel
def for_an_hour(state: LoopArrays, coming: Integers, at: int) -> None:
    if at < len(coming):
        prefetch(state.hourly_histories, coming[at], 0, _HISTORY_BYTES)
        prefetch(state.series_models, coming[at], 0, _MODEL_BYTES)
