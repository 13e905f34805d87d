"""One entity's model: it predicts, judges the outcome, and only then learns."""

import math
from typing import Literal

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.units import WEEK
from sentinel.detector.evidence import gaussian
from sentinel.engine.alerts.alert import Blamed
from sentinel.supervised.drift import Drift
from sentinel.supervised.labels import is_whole
from sentinel.supervised.learners.learner import Floats, Prediction
from sentinel.supervised.learners.scaler import Scaler
from sentinel.supervised.model import Model
from sentinel.supervised.pairing import Row
from sentinel.supervised.report import shown
from sentinel.supervised.spec import ModelSpec

MAX_LIVE_CLASSES = 100
_ERRORS_TO_JUDGE = 20  # before the usual error is known
_ERROR_MEMORY = 500  # rows
_WILD = 2.0  # a score that opens an alert at once; below it, that takes two flagged rows in a run
_CALM_TO_CLOSE = 3
_GLITCH_ROWS = 3  # wild rows in a run that are not learned, for least squares would never forget them
_ABSURD = 1e4  # times the usual spread: a glitch, however little is known yet
_FURTHEST_INPUT = 20  # deviations; a row from further off is learned as if it lay there
_STILL_WORSE = 0.15  # of the loss, over its level before the drift


class ModelEvent(msgspec.Struct, frozen=True):
    change: Literal["opened", "closed", "drifted"]
    model: str
    entity: str
    time: float
    summary: str = ""
    score: float | None = None  # above 1 is flagged
    blame: tuple[Blamed, ...] = ()


class LiveState(msgspec.Struct):
    """All of a live model that is not in its learner."""

    prediction: float | None = None  # a number, 1 for an anomaly, or the index of a cluster or class
    error: float | None = None  # the latest: actual minus predicted, 1 for a wrong class, a distance, or a score
    mean_square: float = 0.0  # of recent errors
    errors: int = 0
    flagged_run: int = 0
    wild_run: int = 0
    calm_run: int = 0
    alerting: bool = False
    alerted_seconds: float = 0.0  # fading over a week, so that a fault which keeps returning is learned too
    judged_at: float | None = None
    drifts: int = 0
    loss_before_drift: float | None = None  # set while it gathers rows to relearn from
    gathered: list[list[float]] = []  # inputs, then the target if there is one
    gathered_losses: list[float] = []
    losses: list[float] = []  # of `Drift`
    classes: list[str] = []
    problem: str | None = None  # why the latest row was not learned


class LiveModel:
    def __init__(self, spec: ModelSpec, entity: str, model: Model | None, status: LiveState | None = None) -> None:
        self.spec, self.entity, self.model = spec, entity, model
        self.status = status or LiveState(classes=[*(spec.info.classes or ())])
        self._drift = Drift(self.status.losses)
        self._events: list[ModelEvent] = []

    def take(self, row: Row) -> list[ModelEvent]:
        try:
            if row.target is not None:
                self._example(row, row.target)
            else:
                self._question(row)
        except UserError as error:
            self.status.problem = str(error)
        events, self._events = self._events, []
        return events

    def close(self, time: float) -> list[ModelEvent]:
        was_alerting, self.status.alerting = self.status.alerting, False
        return [ModelEvent("closed", self.spec.block.name, self.entity, time)] if was_alerting else []

    @property
    def label(self) -> str | None:
        """The class or cluster of the latest prediction."""
        index = self.status.prediction
        if index is None or not (self.status.classes or self.spec.info.kind == "kmeans"):
            return None
        return self.status.classes[int(index)] if self.status.classes else str(int(index))

    def _predict(self, row: Row) -> Prediction | None:
        found = self.model.learner.predict(np.array([row.inputs])) if self.model else None
        if found is not None and not abs(found.answer[0, 0]) + np.abs(found.details[0, -1:]).sum() < 1e150:
            raise UserError("the model's numbers are too large to give an answer")
        return found

    def _question(self, row: Row) -> None:
        spec, status, loss, score = self.spec, self.status, None, 0.0
        if found := self._predict(row):
            status.prediction, details = float(found.answer[0, 0]), found.details[0].tolist()
            if spec.info.kind == "gaussian":
                score = min(details[2], 1e30)
                status.error, loss = score, min(score, 1.0)
                self._count_error(score)
                self._judge(row, score, self._unusual(row, int(details[3])))
            elif spec.info.kind == "kmeans":
                score, loss = self._weigh(details[0], 0.0)
                self._judge(row, score, f"the inputs are {details[0]:.4g} from the nearest cluster")
            if spec.alert_classes:
                chosen = self.label in spec.alert_classes
                self._alert(row, chosen, chosen or score > 1, f"the class is {shown(self.label or '')}")
        if not spec.info.targets:
            self._learn(row, row.inputs, loss, score)

    def _example(self, row: Row, target: float) -> None:
        classifies, loss, score = self.spec.info.classes is not None, None, 0.0
        if classifies:
            target = self._class_index(target)
        if found := self._predict(row):
            expected = float(found.answer[0, 0])
            if classifies:
                self.status.error = loss = float(expected != target)
                self._count_error(loss)
            else:
                reach = self.spec.deviations * self._usual_error(expected, target)
                blamed = Blamed(
                    self.spec.series[-1], target, expected, expected - reach, expected + reach, figure="first"
                )
                score, loss = self._weigh(target - expected, expected)
                self._judge(row, score, blamed)
        self._learn(row, [*row.inputs, target], loss, score)

    def _class_index(self, value: float) -> float:
        """A sample is a number: the class of that name, or where a file's classes are words, the one at that place."""
        classes, name = self.status.classes, f"{value + 0:.0f}"
        words = [known for known in self.spec.info.classes or () if not is_whole(known)]
        if value.is_integer() and name not in classes and words and 0 <= value < len(self.spec.info.outputs):
            return value
        if not value.is_integer() or (name not in classes and len(classes) >= MAX_LIVE_CLASSES):
            raise UserError(
                f"the target {value:g} is no class; those are whole numbers, {MAX_LIVE_CLASSES} at most. "
                'To predict an amount, use kind = "linear"'
            )
        if name not in classes:
            if self.model and self.spec.learns:
                self.model.add_classes([name])
            classes.append(name)
        return float(classes.index(name))

    def _unusual(self, row: Row, feature: int) -> Blamed:
        assert self.model
        _, mean, variance = self.model.learner.state["moments"][:, feature].tolist()
        reach = 3 * math.sqrt(variance)
        return Blamed(self.spec.series[feature], row.inputs[feature], mean, mean - reach, mean + reach, figure="first")

    def _usual_error(self, expected: float, actual: float) -> float:
        """At least what rounding leaves, by the smaller of the two, since either may come of a glitch."""
        return max(math.sqrt(self.status.mean_square), 1e-9 * min(abs(expected), abs(actual)), 1e-30)

    def _weigh(self, error: float, expected: float) -> tuple[float, float | None]:
        """The score of an error, and its loss for the drift detector."""
        status, usual = self.status, self._usual_error(expected, expected + error)
        status.error = error
        is_absurd = status.errors >= _GLITCH_ROWS and abs(error) > _ABSURD * usual and status.mean_square > 0
        if status.errors < _ERRORS_TO_JUDGE and not is_absurd:
            self._count_error(error)
            return 0.0, None
        score = abs(error) / (self.spec.deviations * usual)
        # A fault must not widen the band that judges it, unless the model is learning to live with it.
        if status.loss_before_drift is None and (score <= 1 or self.spec.learns) and not self._is_fault(score):
            self._count_error(error / max(score, 1))
        return min(score, 1e30), min(abs(error) / (3 * usual), 1.0)

    def _count_error(self, error: float) -> None:
        status = self.status
        status.errors += 1
        rate = 1 / min(status.errors, _ERROR_MEMORY)
        status.mean_square = gaussian.learn(status.mean_square, 0.0, error * error, rate)[0]

    def _judge(self, row: Row, score: float, reason: Blamed | str) -> None:
        status = self.status
        status.flagged_run = status.flagged_run + 1 if score > 1 else 0
        self._pass_time(row.time)
        if self.spec.alerts_on_error and (score > 1 or not self.spec.alert_classes):
            self._alert(row, score > _WILD or status.flagged_run >= 2, score > 1, reason, score)

    def _pass_time(self, time: float) -> None:
        status = self.status
        elapsed, status.judged_at = max(time - (status.judged_at or time), 0.0), time
        if status.alerting:
            status.alerted_seconds = min(status.alerted_seconds + elapsed, self.spec.block.adapt_after_seconds)
        else:
            status.alerted_seconds *= math.exp(-elapsed / WEEK)

    def _is_fault(self, score: float) -> bool:
        """To learn such a row would close the alert, before anyone has been paged or has had time to look."""
        status, spec = self.status, self.spec
        is_early = status.alerted_seconds < spec.block.adapt_after_seconds
        return score > 1 and spec.alerts_on_error and status.alerting and is_early

    def _alert(self, row: Row, opens: bool, stays: bool, reason: Blamed | str, score: float | None = None) -> None:
        status = self.status
        status.calm_run = 0 if stays else status.calm_run + 1
        if opens and not status.alerting:
            status.alerting = True
            name, blame = self.spec.block.name, (reason,) if isinstance(reason, Blamed) else ()
            self._events.append(ModelEvent("opened", name, self.entity, row.time, str(reason), score, blame))
        elif status.calm_run >= _CALM_TO_CLOSE:
            self._events += self.close(row.time)

    def _learn(self, row: Row, example: list[float], loss: float | None, score: float) -> None:
        status, spec = self.status, self.spec
        if self.model is None or status.loss_before_drift is not None:
            if not self._is_fault(score):
                self._gather(example, loss)
            return
        if loss is not None and (level := self._drift.rose_from(loss)) is not None:
            status.drifts += 1
            status.loss_before_drift = level if spec.relearns else None
            self._events.append(ModelEvent("drifted", spec.block.name, self.entity, row.time, "its errors have grown"))
        status.wild_run = status.wild_run + 1 if score > _WILD else 0
        # A regressor's lasting errors may be an input that had never moved before; a Gaussian's are not healthy.
        is_glitch = 0 < status.wild_run <= (math.inf if spec.info.kind == "gaussian" else _GLITCH_ROWS)
        if spec.learns and not is_glitch and not self._is_fault(score):
            inputs, targets = self._split([example])
            self.model.learner.learn(_within_reach(inputs, self.model) if spec.info.targets else inputs, targets)
            self.model.info.rows += 1
            status.problem = None

    def _gather(self, example: list[float], loss: float | None) -> None:
        """Rows for a first model, or after drift for a new one. The old one answers meanwhile."""
        status = self.status
        status.gathered.append(example)
        status.gathered_losses.append(loss or 0.0)
        if len(status.gathered) < self.spec.warm_up:
            return
        rows, level = status.gathered, status.loss_before_drift
        latest = status.gathered_losses[len(rows) // 2 :]
        status.gathered, status.gathered_losses, status.loss_before_drift = [], [], None
        if level is not None and sum(latest) / len(latest) < level + _STILL_WORSE:
            return  # it was a passing fault
        model = self.spec.blank_model()
        model.add_classes(status.classes)
        if len(sound := _without_glitches(rows)) >= model.learner.fewest_rows:
            rows = sound
        model.learner.fit([self._split(rows)])
        model.info.rows, self.model = len(rows), model
        status.errors, status.problem, status.alerted_seconds = 0, None, 0.0

    def _split(self, examples: list[list[float]]) -> tuple[Floats, Floats]:
        rows, width = np.array(examples), len(self.spec.info.features)
        return rows[:, :width], rows[:, width:]


def _within_reach(inputs: Floats, model: Model) -> Floats:
    """A glitch in an input need not show in the error, and would spoil that input's scale for good."""
    if "moments" not in model.learner.state:
        return inputs
    scaler = Scaler(model.learner.state["moments"])
    reach = np.where(scaler.variance > 0, _FURTHEST_INPUT * np.sqrt(scaler.variance), np.inf)
    near: Floats = inputs.clip(scaler.mean - reach, scaler.mean + reach)
    return near


def _without_glitches(rows: list[list[float]]) -> list[list[float]]:
    gaps = np.abs(np.array(rows) - np.median(rows, axis=0))
    spreads = np.median(gaps, axis=0)
    is_absurd = ((gaps > _ABSURD * spreads) & (spreads > 0)).any(axis=1)
    return (
        [row for row, bad in zip(rows, is_absurd, strict=True) if not bad] if is_absurd.sum() <= _GLITCH_ROWS else rows
    )
