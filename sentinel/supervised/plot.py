"""A picture of a fitted model over a sample of its rows."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sentinel.common.errors import UserError
from sentinel.supervised.fit import Fitted
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.model import Model
from sentinel.supervised.report import power, shown

if TYPE_CHECKING:
    from sentinel.supervised.learners.gaussian import Gaussian

_FORMATS = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}  # without dates, it repeats exactly
_POINTS, _GRID, _IN_LEGEND = 3000, 240, 12
_STYLE = {"text.parse_math": False, "svg.hashsalt": "sentinel", "axes.spines.top": False, "axes.spines.right": False}


def check_destination(path: Path, model_file: Path) -> None:
    if path.suffix.lower() not in _FORMATS or path.resolve() == model_file.resolve():
        raise UserError(f"--plot takes a name of its own that ends in {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: there is no folder {path.parent}")


def plot(fitted: Fitted, path: Path) -> None:
    model, info = fitted.model, fitted.model.info
    x, y = (part[:_POINTS] for part in fitted.sample)
    with rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):  # type: ignore[arg-type]
        warnings.simplefilter("ignore", UserWarning)  # such as a letter that the font lacks
        figure = Figure(figsize=(12 if info.kind == "mlp" else 8, 5.5), layout="constrained")
        figure.suptitle(f"{info.kind}, {info.rows:,} rows")
        if info.kind == "mlp":
            _losses(figure.add_subplot(1, 2, 1), model.learner.state["losses"])
        axes = figure.add_subplot(1, 2, 2) if info.kind == "mlp" else figure.add_subplot()
        if info.kind == "gaussian":
            _density(axes, model, x)
        elif info.kind == "kmeans":
            clusters = [f"cluster {at}" for at in range(len(model.learner.state["sizes"]))]
            _regions(axes, model, x, model.learner.predict(x).answer[:, 0], clusters)
        elif info.classes:
            _regions(axes, model, x, y[:, 0], info.classes)
        else:
            _regression(axes, model, x, y)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(path, dpi=110, metadata=_FORMATS[path.suffix.lower()])


class _Plane:
    """Two coordinates for rows of any width: the features themselves, or else their first principal components."""

    def __init__(self, axes: Axes, x: Floats, features: list[str]) -> None:
        self._mean, self._onto, self._back = np.zeros(x.shape[1]), np.eye(x.shape[1], 2), np.eye(2, x.shape[1])
        names = [*map(shown, features), ""]
        if len(features) > 2:
            self._mean, deviation = x.mean(axis=0), np.where(x.std(axis=0), x.std(axis=0), 1)
            scaled = (x - self._mean) / deviation
            directions = np.linalg.eigh(scaled.T @ scaled)[1][:, :-3:-1]
            self._onto, self._back = directions / deviation[:, None], directions.T * deviation
            names = ["first principal component", "second principal component"]
            axes.set_title("the model is drawn where it cuts this plane; the rows are projected onto it", fontsize=9)
        elif len(features) == 1:
            axes.set_yticks([])
        axes.set(xlabel=names[0], ylabel=names[1])

    def flat(self, x: Floats) -> Floats:
        return (x - self._mean) @ self._onto

    def grid(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Across, up, and the full rows that the grid's points stand for."""
        across, up = np.meshgrid(_span(points[:, 0], _GRID), _span(points[:, 1], _GRID))
        return across, up, np.column_stack([across.ravel(), up.ravel()]) @ self._back + self._mean


def _span(values: Floats, count: int) -> Floats:
    margin = 0.08 * np.ptp(values) or 0.1 * abs(values[0]) or 1
    return np.asarray(np.linspace(values.min() - margin, values.max() + margin, count))


def _dots(axes: Axes, points: Floats, **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _label(name: str) -> str:
    return " " + shown(name)  # a legend leaves out names that start with an underscore


def _regions(axes: Axes, model: Model, x: Floats, groups: Floats, names: list[str]) -> None:
    plane = _Plane(axes, x, model.info.features)
    points, palette = plane.flat(x), colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = [palette(at % palette.N) for at in range(len(names))]
    across, up, rows = plane.grid(points)
    answers = model.learner.predict(rows).answer.reshape(across.shape)
    extent = (across.min(), across.max(), up.min(), up.max())
    shades = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(names) - 0.5, "alpha": 0.2}
    axes.imshow(answers, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **shades)  # type: ignore[arg-type]
    for at, name in enumerate(names):
        _dots(axes, points[groups == at], s=14, color=colours[at], label=_label(name) if at < _IN_LEGEND else None)
    if (centres := model.learner.state.get("centres")) is not None:
        _dots(axes, plane.flat(centres.T), s=140, marker="X", c="black", edgecolors="white", label=" centroid")


def _density(axes: Axes, model: Model, x: Floats) -> None:
    learner = cast("Gaussian", model.learner)
    edge, flagged = learner.log_epsilon, learner.predict(x).answer[:, 0] == 1
    plane, label = _Plane(axes, x, model.info.features), f"epsilon {power(edge)}"
    points = plane.flat(x)
    # Far enough out to show the boundary, which may lie beyond every row.
    reach = min(math.sqrt(-2 * edge), 12) * points.std(axis=0)
    across, up, rows = plane.grid(np.vstack([points, points.mean(axis=0) - reach, points.mean(axis=0) + reach]))
    logs = learner.log_densities(rows).reshape(across.shape).clip(-1e6)
    if x.shape[1] == 1:
        points[:, 1] = np.exp(learner.log_densities(x))
        axes.plot(across[0], np.exp(logs[0]), c="grey", lw=1)
        axes.axhline(math.exp(edge), c="crimson", label=label)
        axes.set(ylabel="density divided by its peak", yticks=np.linspace(0, 1, 6))
    else:
        contours = axes.contour(across, up, logs, np.log([0.01, 0.1, 0.5]), colors="grey", linestyles="solid")
        axes.clabel(contours, fmt=power, fontsize=8)
        axes.contour(across, up, logs, [max(edge, -1e5)], colors="crimson", linestyles="solid", linewidths=2)
        axes.plot([], [], c="crimson", label=label)
    _dots(axes, points[~flagged], s=10, alpha=0.6, label="healthy")
    _dots(axes, points[flagged], s=30, c="crimson", marker="x", label="flagged")


def _regression(axes: Axes, model: Model, x: Floats, y: Floats) -> None:
    info, answers = model.info, model.learner.predict(x).answer
    targets = ", ".join(map(shown, info.targets[:3]))
    for at, target in enumerate(info.targets[:_IN_LEGEND]):
        across = x[:, 0] if len(info.features) == 1 else answers[:, at]
        axes.scatter(across, y[:, at], s=12, alpha=0.6, label=_label(target))
    if len(info.features) == 1:
        line = _span(x[:, 0], _GRID)
        axes.plot(line, model.learner.predict(line[:, None]).answer, c="crimson")[0].set_label(" fitted")
        axes.set(xlabel=shown(info.features[0]), ylabel=targets)
    else:
        line = _span(answers.ravel(), 2)
        axes.plot(line, line, c="crimson", label=" a perfect fit")
        axes.set(xlabel=f"predicted {targets}", ylabel=f"actual {targets}")


def _losses(axes: Axes, losses: Floats) -> None:
    axes.plot(np.arange(1, len(losses) + 1), losses, marker="." if len(losses) < 50 else "")
    axes.set(xlabel="epoch", ylabel="loss on the rows it learns")
    if losses.min() > 0:
        axes.set_yscale("log")
        for name in ("major", "minor"):
            labelled = name == "major" or losses.max() < 10 * losses.min()
            getattr(axes.yaxis, f"set_{name}_formatter")("{x:g}" if labelled else "")
