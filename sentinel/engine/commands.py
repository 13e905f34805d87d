"""Everything but samples that changes the engine. Each can be journalled, and applied again to the same effect."""

from typing import Literal

import msgspec

from sentinel.common.annotations import Annotate, Annotation
from sentinel.engine.alerts.alert import Blamed, Feedback


class Tick(msgspec.Struct, array_like=True, tag="tick"):
    """Time has passed. Silence and expiry count only the seconds in which Sentinel could hear."""

    now: float
    elapsed: float  # since the previous tick, by a clock that does not jump
    listening: bool = True


class Judge(msgspec.Struct, array_like=True, tag="judge"):
    """A person's word on an alert. None withdraws it."""

    alert_id: str
    feedback: Feedback | None


class NameCause(msgspec.Struct, array_like=True, tag="cause"):
    """What a person found to be behind an alert. None withdraws it."""

    alert_id: str
    cause: str | None


class ModelAlert(msgspec.Struct, array_like=True, tag="report"):
    """What the taught models now hold against an entity. With no summary it is nothing, and their alert closes."""

    entity: str
    time: float
    summary: str = ""
    score: float | None = None
    blame: tuple[Blamed, ...] = ()
    pages: bool = False


class Forget(msgspec.Struct, array_like=True, tag="forget"):
    """Drop an entity without an alert. If it reports again, it starts afresh."""

    entity: str
    now: float


class Mute(msgspec.Struct, array_like=True, tag="mute"):
    """The alerts of an entity, or those that an alert's id stands for, do not page until then."""

    subject: str
    until: float
    now: float = 0.0  # that of the latest tick, if 0


class Pause(msgspec.Struct, array_like=True, tag="pause"):
    """A maintenance window for the entities that match a shell-style pattern."""

    entities: str
    start: float
    end: float


class DeleteAnnotation(msgspec.Struct, array_like=True, tag="unannotate"):
    """Takes an `Annotate` back, and with it the wait of any page."""

    annotation: Annotation


class Outlier(msgspec.Struct, array_like=True):
    entity: str
    seen: Blamed
    excess: float  # above 1 it is far from its peers; a little below, it is not yet back
    is_doubtful: bool = False  # it may be an old count, or of something that its peers lack


# It has just joined a group that was there before; its group cannot spare it; it has just gone, and can be spared.
Standing = Literal["late", "needed", "spared"]


class Compared(msgspec.Struct, array_like=True, tag="compared"):
    """All series that were unlike their peers at a time."""

    time: float
    outliers: list[Outlier]
    standings: dict[str, Standing] = {}  # of the entities that come and go


class RolledOut(msgspec.Struct, array_like=True, tag="rolled"):
    """What a rollout has done among the entities of other engines."""

    replaced: list[str]  # this engine's entities whose places have been taken
    bumps: dict[str, dict[str, float]]  # by event and entity: the onset of trouble that has passed unpaged


Command = (
    Tick | Judge | NameCause | ModelAlert | Forget | Mute | Pause | Annotate | DeleteAnnotation | Compared | RolledOut
)
