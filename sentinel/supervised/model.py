"""A learner together with the names of what goes in and what comes out."""

from collections.abc import Iterable
from typing import Annotated, Self

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.supervised.learners.learner import ANY, Floats, Learner, NamedMatrix, make_learner
from sentinel.supervised.learners.options import CLASSIFIERS, MAX_CLASSES, MAX_FEATURES, WITHOUT_TARGET, Kind, Options

Names = Annotated[list[str], msgspec.Meta(max_length=MAX_FEATURES)]


class Origin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The table that a model was fitted on, so that one without a header can be matched to it."""

    has_header: bool
    columns: Names


class ModelInfo(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """All of a model that is not in an array."""

    kind: Kind
    options: Options = Options()
    features: Names
    targets: Names = []
    classes: Annotated[list[str], msgspec.Meta(max_length=MAX_CLASSES)] | None = None  # None unless it classifies
    rows: Annotated[int, msgspec.Meta(ge=0, lt=2**62)] = 0  # learned so far
    origin: Origin | None = None
    digests: list[str] = []  # of the tables learned so far

    def __post_init__(self) -> None:
        names, classes = [*self.features, *self.targets], self.classes or []
        if not self.features or len(set(names)) < len(names) or len(set(classes)) < len(classes):
            raise ValueError("there must be a feature, and features, targets and classes must be distinct")
        if self.kind != "mlp" and (self.classes is not None) != (self.kind in CLASSIFIERS):
            raise ValueError(f"the classes do not suit {self.kind}")
        if bool(self.targets) == (self.kind in WITHOUT_TARGET) or (self.classes is not None and self.targets[1:]):
            raise ValueError(f"the targets do not suit {self.kind}")

    @property
    def outputs(self) -> list[str]:
        return self.targets if self.classes is None else self.classes


class Model:
    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.learner: Learner = make_learner(
            info.kind, info.options, len(info.features), len(info.outputs), info.classes is not None
        )

    @classmethod
    def restore(cls, info: ModelInfo, arrays: dict[str, Floats]) -> Self:
        """Raises ValueError unless the arrays are what such a model holds: kernels check no bounds."""
        model = cls(msgspec.structs.replace(info))
        shapes = model.learner.shapes()
        if odd := sorted(shapes.keys() ^ arrays.keys()):
            raise ValueError(f"the array {odd[0]!r:.40} is {'missing' if odd[0] in shapes else 'unknown'}")
        for name, shape in shapes.items():
            found = arrays[name].shape
            if len(found) != len(shape) or any(want not in (ANY, got) for want, got in zip(shape, found, strict=True)):
                raise ValueError(f"the array {name!r} has the wrong shape")
            if not np.isfinite(arrays[name]).all():
                raise ValueError(f"the array {name!r} holds a value that is not finite")
        model.learner.state = {name: np.array(arrays[name], np.float64, order="C") for name in shapes}
        with np.errstate(all="ignore"):
            if info.classes == [] or not model.learner.is_sound():
                raise ValueError("its numbers are not ones that learning can leave")
        return model

    def add_classes(self, names: Iterable[str]) -> None:
        """Those that it knows already keep their places."""
        classes = list(dict.fromkeys([*self.info.outputs, *names]))
        if len(classes) > MAX_CLASSES:
            raise UserError(f"a model takes at most {MAX_CLASSES:,} classes")
        if len(classes) > len(self.info.outputs):
            self.learner.add_classes(len(classes))
            self.info.classes = classes

    def grids(self) -> list[NamedMatrix]:
        return self.learner.grids(self.info.features, self.info.outputs)
