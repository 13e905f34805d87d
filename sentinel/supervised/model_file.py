"""A model as one JSON document; docs/taught-models.md describes it. Loading runs nothing that the file says."""

import math
from pathlib import Path

import msgspec
import numpy as np

from sentinel.common.atomic_write import replacing_bytes
from sentinel.common.errors import UserError
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.model import Model, ModelInfo

FORMAT, VERSION = "sentinel-model", 1
_MARK = f'"{FORMAT}"'.encode()
MAX_BYTES = 512 << 20  # the largest model, at 25 characters a number


class _Array(msgspec.Struct, forbid_unknown_fields=True):
    shape: list[int]
    values: list[float]

    def to_numpy(self, name: str) -> Floats:
        if len(self.shape) > 3 or min(self.shape, default=0) < 0 or math.prod(self.shape) != len(self.values):
            raise ValueError(f"the values of the array {name!r:.40} do not fill its shape")
        return np.array(self.values).reshape(self.shape)


class _Head(msgspec.Struct):
    format: str
    version: int


class _Document(_Head, forbid_unknown_fields=True):
    model: ModelInfo
    arrays: dict[str, _Array]


def check_destination(path: Path) -> None:
    """Before the work, not after it. Only a model is ever overwritten."""
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _looks_like_model(path))):
        raise UserError(f"{path} exists and is not a model; give --out another name")


def save(model: Model, path: Path) -> None:
    arrays = model.learner.state
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError("the numbers are too large to learn from; nothing was saved")
    listed = {name: _Array(list(array.shape), array.ravel().tolist()) for name, array in arrays.items()}
    try:
        with replacing_bytes(path) as file:
            file.write(msgspec.json.encode(_Document(FORMAT, VERSION, model.info, listed)) + b"\n")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def load(path: Path) -> Model:
    return parse(read(path), path)


def read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES >> 20} MB, which no model is")
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def parse(content: bytes, path: Path) -> Model:
    try:
        if _MARK not in content:
            raise UserError(f"{path} is not a Sentinel model; make one with `sentinel fit`")
        text = content.decode("utf-8-sig")
        head = msgspec.json.decode(text, type=_Head)
        if (head.format, head.version) != (FORMAT, VERSION):
            raise UserError(f"{path} is a model of version {head.version}, and this Sentinel reads version {VERSION}")
        document = msgspec.json.decode(text, type=_Document)
        return Model.restore(document.model, {name: array.to_numpy(name) for name, array in document.arrays.items()})
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is a damaged model: {repr(str(error))[1:-1]:.200}") from None


def _looks_like_model(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(256)
