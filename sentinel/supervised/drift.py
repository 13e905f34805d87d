"""Notices when a model's losses rise for good, with river's ADWIN."""

from typing import Any

_KEPT = 2000  # losses; a change slower than this is one that learning follows
_CHECK_EVERY = 8


class Drift:
    """river cannot save a detector without pickle, so the state is the losses that it was fed, and is fed again."""

    def __init__(self, losses: list[float]) -> None:
        self.losses = losses
        self._detector: Any = None

    def rose_from(self, loss: float) -> float | None:
        """Take a loss in 0..1. When the losses have just proved higher, returns their earlier level."""
        if len(self.losses) == _KEPT:
            del self.losses[: _KEPT // 2]
            self._detector = None
        if self._detector is None:
            self._detector = new_detector()
            for earlier in self.losses:
                self._detector.update(earlier)
        self._detector.update(loss)
        self.losses.append(loss)
        if not self._detector.drift_detected:
            return None
        before = self.losses[: -int(self._detector.width)] or self.losses
        level = sum(before) / len(before)
        rose = self._detector.estimation > level
        self.losses.clear()
        self._detector = None
        return level if rose else None


def new_detector() -> Any:
    from river.drift import ADWIN  # over a second, and 100 MB

    return ADWIN(clock=_CHECK_EVERY)
