"""Labelled recordings. A set is a folder of NAME.csv.gz and a labels.json, which docs/detection.md describes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.ingest.tables.history import FileHistory
from sentinel.ingest.tables.indexed_batch import UNUSED

ARRIVED = 4e9  # later than any sample


@dataclass
class Recording:
    """One entity's past. Incidents are inclusive ranges of the file's rows."""

    name: str
    series: tuple[str, ...]
    times: np.ndarray
    values: np.ndarray  # a column for each series
    incidents: list
    first_scored: int = 0
    causes: list = field(default_factory=list)  # of dictionaries with `rows` and `metrics`
    unjudged: list = field(default_factory=list)  # rows in which an alert is neither right nor wrong
    places: np.ndarray | None = None  # of the file's rows in `times`, where they differ

    @property
    def rows(self):
        return len(self.times if self.places is None else self.places)

    def batch(self):
        batch = Batch(ARRIVED)
        batch.add_table(Shape(self.name, self.series), self.times, self.values)
        return batch

    def by_file_row(self, column, missing):
        if self.places is None:
            return column
        return np.where(self.places == UNUSED, missing, column[self.places])


def load_sets(folder):
    """Every labelled set of metrics in a folder, by name."""
    sets = {}
    for path in sorted(Path(folder).glob("*/labels.json")):
        labels = json.loads(path.read_text())
        if all(isinstance(label, dict) and "incidents" in label for label in labels.values()):
            sets[path.parent.name] = load_set(path.parent)
    if not sets:
        raise SystemExit(f"{folder} holds no folder with a labels.json of incidents")
    return sets


def load_set(folder):
    return [_load(folder, name, label) for name, label in json.loads((folder / "labels.json").read_text()).items()]


def _load(folder, name, label):
    times, values, places = [], [], np.full(label["rows"], UNUSED)
    for indexed in FileHistory(folder / f"{name}.csv.gz", name).batches(ZoneInfo("UTC"), ARRIVED):
        places[indexed.rows] = np.where(indexed.places == UNUSED, UNUSED, indexed.places + sum(map(len, times)))
        [series] = {shape.names for shape in indexed.batch.shapes}
        times.append(np.frombuffer(indexed.batch.times))
        values.append(np.frombuffer(indexed.batch.values).reshape(-1, len(series)))
    incidents, first, causes = label["incidents"], label["first_scored"], label.get("causes", [])
    return Recording(name, series, np.concatenate(times), np.concatenate(values), incidents, first, causes, [], places)
