"""A `[[model]]` block: a model that learns live from the series of each matching entity."""

from typing import Annotated, Literal

from msgspec import Meta

from sentinel.supervised.learners.options import CLASSIFIERS, MAX_FEATURES, WITHOUT_TARGET, Kind, Options, misplaced

Name = Annotated[str, Meta(min_length=1)]


class ModelSettings(Options, frozen=True, kw_only=True):
    """The options of the kind stand in the block too."""

    name: Name
    kind: Kind | None = None
    file: Name | None = None  # a fitted model to start from, which brings its kind, options and names
    entity: str = "*"  # a shell-style pattern; each entity gets a model of its own
    inputs: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)] = ()
    target: Name | None = None
    counters: tuple[Name, ...] = ()  # taken as rates, beside those that their format marks
    hold_seconds: Annotated[float, Meta(gt=0)] | None = None  # how long an input's value stays true
    warm_up_rows: Annotated[int, Meta(ge=2, le=100_000)] | None = None
    learn: bool | None = None
    on_drift: Literal["relearn", "keep"] | None = None
    alert: bool = False
    alert_deviations: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    alert_classes: tuple[str | int, ...] = ()
    page_after_seconds: Annotated[float, Meta(ge=0)] = 300  # until then its alert is a warning
    adapt_after_seconds: Annotated[float, Meta(ge=0)] = 3600  # of alerting, before it learns what it alerts on
    max_entities: Annotated[int, Meta(gt=0)] = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({*self.inputs, self.target}) <= len(self.inputs):
            raise ValueError("the inputs and the target must be distinct")
        changed = [name for name in Options.__struct_fields__ if getattr(self, name) != getattr(Options(), name)]
        if self.file:
            if changed:
                raise ValueError(f"{changed[0]} comes from the file; set it with `sentinel fit`")
            return
        if not self.kind or not self.inputs:
            raise ValueError("a model needs a kind and inputs, or a file")
        if odd := misplaced(self.kind, changed):
            raise ValueError(f"{odd[0]} is not an option of {self.kind}")
        if self.learn is False:
            raise ValueError("learn = false goes with a file")
        if self.kind not in WITHOUT_TARGET and not self.target:
            raise ValueError(f"{self.kind} needs a target")
        self.check_against(self.kind, self.classifies)

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__struct_fields__})

    @property
    def classifies(self) -> bool:
        wants_classes = self.task == "classes" if self.task else bool(self.alert_classes)
        return self.kind in CLASSIFIERS or (self.kind == "mlp" and wants_classes)

    def check_against(self, kind: Kind, classifies: bool) -> None:
        """The checks that, with a file, must wait until it is read."""
        if self.kind not in (None, kind):
            raise ValueError(f"the file holds {kind}, not {self.kind}")
        if kind in WITHOUT_TARGET and self.target:
            raise ValueError(f"{kind} has no target")
        if self.alert_classes and not classifies and kind != "kmeans":
            raise ValueError(f"this {kind} model has no classes; use alert = true")
        if classifies and (self.alert_deviations or (self.alert and not self.alert_classes)):
            raise ValueError("name the classes to alert on with alert_classes")
        if kind == "gaussian" and self.alert_deviations:
            raise ValueError("gaussian alerts by its epsilon; use alert = true")


def check_names(blocks: tuple[ModelSettings, ...]) -> None:
    names = [block.name for block in blocks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two models are named {twice[0]!r}")
