"""A partition's totals carry its number, and so move with it. An entity's samples keep their labels when it moves."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from sentinel.common.exposition import family, label_set
from sentinel.serve.source import ByPartition

V = TypeVar("V")


def partition_label(partition: int | None) -> dict[str, int]:
    return {} if partition is None else {"partition": partition}


def totals(name: str, text: str, views: ByPartition[V], value: Callable[[V], float]) -> str:
    labels = ["" if partition is None else label_set(partition=partition) for partition in views]
    return family(name, text, labels, map(value, views.values()))


def samples(name: str, text: str, by_labels: Mapping[str, float]) -> str:
    return family(name, text, by_labels, by_labels.values())
