"""A `[[model]]` block with every choice settled, and with its file if it names one."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from sentinel.common.errors import UserError
from sentinel.supervised import model_file
from sentinel.supervised.model import Model, ModelInfo
from sentinel.supervised.settings import ModelSettings

_DEVIATIONS = 5.0  # Gaussian noise strays so far once in two million samples


class ModelSpec:
    def __init__(self, block: ModelSettings, fitted: Model | None = None) -> None:
        self.block, self.fitted = block, fitted
        self.info = self._fitted_info(fitted.info) if fitted else self._fresh_info()
        self.series = [*self.info.features, *self.info.targets]
        self.alert_classes = frozenset(map(str, block.alert_classes))
        self.alerts_on_error = (block.alert and not self.alert_classes) or bool(block.alert_deviations)
        self.deviations = block.alert_deviations or _DEVIATIONS
        # What was fitted on healthy examples must not get used to a fault, nor a fitted model be thrown away.
        self.learns = (not fitted or bool(self.info.targets)) if block.learn is None else block.learn
        self.relearns = self.learns and (block.on_drift == "relearn" if block.on_drift else not fitted)
        fewest = self.blank_model().learner.fewest_rows
        self.warm_up = max(block.warm_up_rows or max(30 if self.info.targets else 100, 3 * fewest), fewest)
        # What is learned stays valid while this stays the same.
        state = [array.tobytes() for array in fitted.learner.state.values()] if fitted else []
        self.digest = hashlib.sha256(msgspec.msgpack.encode([self.info, sorted(block.counters), state])).hexdigest()

    def blank_model(self) -> Model:
        return Model(msgspec.structs.replace(self.info, rows=0))

    def first_model(self) -> Model | None:
        return Model.restore(self.info, self.fitted.learner.state) if self.fitted else None

    def _fresh_info(self) -> ModelInfo:
        block = self.block
        assert block.kind
        classes: list[str] | None = [] if block.classifies else None
        targets = [block.target] if block.target else []
        return ModelInfo(
            kind=block.kind, options=block.options, features=[*block.inputs], targets=targets, classes=classes
        )

    def _fitted_info(self, info: ModelInfo) -> ModelInfo:
        block = self.block
        block.check_against(info.kind, info.classes is not None)
        if len(info.targets) > 1:
            raise ValueError("a live model predicts one target, and the file has several")
        if block.inputs and len(block.inputs) != len(info.features):
            raise ValueError(f"the file takes {len(info.features)} inputs, not {len(block.inputs)}")
        if info.classes and (unknown := [name for name in map(str, block.alert_classes) if name not in info.classes]):
            raise ValueError(f"the file has no class {unknown[0]!r}")
        # The file's own names in another order are still those series.
        features = [*block.inputs] if set(block.inputs) - set(info.features) else info.features
        return msgspec.structs.replace(
            info, features=features, targets=[block.target] if block.target else info.targets
        )


class DeclaredModels(msgspec.Struct, frozen=True):
    """The blocks with the content of their files, so that the journal does not depend on those."""

    blocks: tuple[ModelSettings, ...] = ()
    files: dict[str, bytes] = {}

    def specs(self) -> list[ModelSpec]:
        return make_specs(self.blocks, lambda path: model_file.parse(self.files[str(path)], path))


def declare(blocks: tuple[ModelSettings, ...]) -> DeclaredModels:
    """Reads the files, and raises UserError unless each suits its block."""
    files: dict[str, bytes] = {}
    make_specs(blocks, lambda path: model_file.parse(files.setdefault(str(path), model_file.read(path)), path))
    return DeclaredModels(blocks, files)


def make_specs(blocks: Sequence[ModelSettings], load: Callable[[Path], Model]) -> list[ModelSpec]:
    """`load` is `model_file.load`, or anything else that finds a block's file."""
    specs = []
    for block in blocks:
        try:
            specs.append(ModelSpec(block, load(Path(block.file)) if block.file else None))
        except (ValueError, UserError) as error:
            raise UserError(f"model {block.name!r}: {error}") from None
    return specs
