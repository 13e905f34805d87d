"""Describes a numpy type as plain data, and carries rows from a stored type over to today's."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.store.frames import NewerError


class Description(msgspec.Struct, omit_defaults=True):
    code: str  # such as <f4; for a record, |V and its size
    shape: tuple[int, ...] = ()
    fields: "dict[str, tuple[int, Description]]" = {}  # offset and type, by name


def describe(dtype: np.dtype[Any]) -> Description:
    fields = {name: (field[1], describe(field[0])) for name, field in (dtype.base.fields or {}).items()}
    return Description(dtype.base.str, dtype.shape, fields)


def rebuild(description: Description) -> np.dtype[Any]:
    base: np.dtype[Any] = np.dtype(description.code)
    if base.hasobject:  # its bytes would be taken for pointers
        raise NewerError("an array of objects")
    if description.fields:
        offsets, types = zip(*description.fields.values(), strict=True)
        layout: Any = {"names": list(description.fields), "formats": list(map(rebuild, types)), "offsets": offsets}
        base = np.dtype(layout | {"itemsize": base.itemsize})
    return np.dtype((base, description.shape))


def copy_by_name(stored: NDArray[Any], into: NDArray[Any], where: str) -> None:
    """Fields that were not stored are left as they are."""
    if stored.shape != into.shape or bool(stored.dtype.names) != bool(into.dtype.names):
        raise NewerError(f"another shape of {where}")
    for name in stored.dtype.names or ():
        if name not in (into.dtype.names or ()):
            raise NewerError(f"the field {where}.{name}")
        copy_by_name(stored[name], into[name], f"{where}.{name}")
    if not stored.dtype.names:
        if not np.can_cast(stored.dtype, into.dtype, "same_kind"):
            raise NewerError(f"another type of {where}")
        into[...] = stored
