"""Learns the causes that people give alerts, and names the likely cause of a new one from its blame."""

import math
from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.series_names import Labels, answers_to
from sentinel.engine.alerts.alert import Alert, Blamed
from sentinel.supervised.learners.learner import Learner, make_learner
from sentinel.supervised.learners.options import Options

MAX_EXAMPLES = 300  # the latest; with five series each, the classifier stays small
MAX_CAUSE_CHARS = 200
_ALIKE = 0.6  # a cosine; sharing the worse of two series passes, and sharing the lesser does not


class LabelledAlert(msgspec.Struct, frozen=True):
    cause: str
    signs: dict[str, float]


class Causes(msgspec.Struct, dict=True):
    """Plain data, to be saved as it is. What is learned on one entity serves all with the same series."""

    examples: dict[str, LabelledAlert] = msgspec.field(default={}, name="lessons")  # by alert id, oldest first

    def teach(self, alert: Alert, cause: str | None) -> None:
        """A second word on the same alert replaces the first, and no cause withdraws it."""
        cause = check_cause(cause or "")
        self.examples.pop(alert.id, None)
        if cause and alert.blame:
            spelled = {example.cause.casefold(): example.cause for example in self.examples.values()}
            self.examples[alert.id] = LabelledAlert(spelled.get(cause.casefold(), cause), _signs(alert.blame))
        if len(self.examples) > MAX_EXAMPLES:
            del self.examples[next(iter(self.examples))]
        self.__dict__.pop("_classifier", None)

    def likely(self, alert: Alert, labels_of: Callable[[str], Labels] = lambda _: ()) -> str | None:
        """The cause given for this alert, or else that of the labelled ones that it is most like, if it is like any."""
        if alert.id in self.examples:
            return self.examples[alert.id].cause
        if not self.examples or not alert.blame:
            return None
        (learner, features, causes), signs = self._classifier, _signs(alert.blame)
        for name in sorted(signs.keys() - set(features)):
            if labels := labels_of(name[1:]):  # an example may spell them out
                signs[next((one for one in features if answers_to(one, name, labels)), name)] = signs.pop(name)
        # The last feature holds whatever no example had, which makes the alert less like all of them.
        unknown = math.hypot(*(weight for name, weight in signs.items() if name not in features))
        answer, cosines = learner.predict(np.array([[*(signs.get(name, 0.0) for name in features), unknown]]))
        return causes[int(answer[0, 0])] if cosines.max() >= _ALIKE else None

    @cached_property
    def _classifier(self) -> tuple[Learner, list[str], list[str]]:
        examples = self.examples.values()
        features = sorted({name for example in examples for name in example.signs})
        causes = sorted({example.cause for example in examples})
        learner = make_learner("centroid", Options(by="cosine", scale=False), len(features) + 1, len(causes), True)
        x = np.array([[*(example.signs.get(name, 0.0) for name in features), 0.0] for example in examples])
        learner.learn(x, np.array([[float(causes.index(example.cause))] for example in examples]))
        return learner, features, causes


def check_cause(cause: str) -> str:
    """For the API, which must refuse a bad cause before it is journalled."""
    cause = " ".join(cause.split())
    if len(cause) > MAX_CAUSE_CHARS or not cause.isprintable():
        raise UserError(f"a cause is printable text of at most {MAX_CAUSE_CHARS} characters")
    return cause


def _signs(blame: tuple[Blamed, ...]) -> dict[str, float]:
    """Which series moved, and which way. Their order counts, but not the distance, which differs from case to case."""
    return {
        f"{'+' if blamed.observed >= blamed.expected else '-'}{blamed.series}": 1 / math.sqrt(place)
        for place, blamed in enumerate(blame[:5], 1)
    }
