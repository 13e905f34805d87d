"""What a user can choose about a model. Light to import: the settings and `--help` need it."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from sentinel.common.settings_section import Section

Kind = Literal["gaussian", "kmeans", "linear", "logistic", "centroid", "knn", "mlp"]
Covariance = Literal["per-feature", "full"]
Similarity = Literal["distance", "cosine", "projection"]
Activation = Literal["sigmoid", "tanh", "linear", "gaussian", "relu"]
Task = Literal["classes", "numbers"]

MAX_FEATURES = 2000
MAX_CLASSES = 1000
LARGEST = 1e100  # of a value; sums of squares must stay finite

WITHOUT_TARGET = ("gaussian", "kmeans")
CLASSIFIERS = ("logistic", "centroid", "knn")
OPTIONS_OF: dict[Kind, tuple[str, ...]] = {
    "gaussian": ("covariance", "epsilon"),
    "kmeans": ("k", "scale"),
    "linear": ("l2",),
    "logistic": ("l2",),
    "centroid": ("by", "scale"),
    "knn": ("k", "window", "scale"),
    "mlp": ("layers", "activation", "momentum", "learning_rate", "epochs", "target_error", "l2", "task"),
}


class Options(Section, frozen=True):
    """None leaves the choice to the kind."""

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    covariance: Covariance = "per-feature"
    epsilon: Annotated[float, Meta(ge=0, le=1)] | None = None
    k: Annotated[int, Meta(ge=1, le=1000)] | None = None
    scale: bool = True
    l2: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    by: Similarity = "distance"
    window: Annotated[int, Meta(ge=1, le=1_000_000)] = 5000
    layers: Annotated[tuple[Annotated[int, Meta(ge=1, le=10_000)], ...], Meta(max_length=50)] = (32,)  # hidden ones
    activation: Annotated[tuple[Activation, ...], Meta(min_length=1)] = ("sigmoid",)
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    learning_rate: Annotated[float, Meta(gt=0, le=1e12)] = 0.02
    epochs: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    target_error: Annotated[float, Meta(ge=0, le=1e12)] = 0.0
    task: Task | None = None

    def __post_init__(self) -> None:
        if len(self.activation) not in (1, len(self.layers), len(self.layers) + 1):
            raise ValueError("activation takes one name, or one for each hidden layer, or one more for the output")
        if self.k and self.k > self.window:
            raise ValueError("k cannot be more than the window")


def misplaced(kind: Kind, given: Iterable[str]) -> list[str]:
    """The options among `given` that mean nothing to the kind."""
    return [name for name in given if name not in (*OPTIONS_OF[kind], "seed")]
