"""Decodes stored MessagePack, and refuses to drop what a newer version added to it."""

from typing import Any

import msgspec

from sentinel.store.frames import Bytes, NewerError

_NESTED = (msgspec.Struct, dict, list, tuple)


def decode(data: Bytes, model: Any) -> Any:
    """A field that the data lacks takes its default, so a later version adds fields by giving them one."""
    try:
        value = msgspec.msgpack.decode(data, type=model)
    except msgspec.DecodeError as error:
        raise NewerError(str(error)) from None
    if msgspec.msgpack.encode(value) != bytes(data):  # else nothing was dropped, which is far quicker to see
        _refuse_extras(msgspec.msgpack.decode(data), value)
    return value


def _refuse_extras(stored: Any, value: Any) -> None:
    if isinstance(value, msgspec.Struct):
        config, names = value.__struct_config__, value.__struct_encode_fields__
        if config.array_like:
            stored = stored[config.tag is not None :]
            stored = dict(zip((*names, "a further field"), stored, strict=False))
        known = dict(zip(names, msgspec.structs.astuple(value), strict=True))
        for name, item in stored.items():
            if name in known:
                _refuse_extras(item, known[name])
            elif name != config.tag_field:
                raise NewerError(f"{name} in {type(value).__name__}")
    elif isinstance(value, dict):
        _refuse_extras(list(stored.values()), list(value.values()))
    elif isinstance(value, list | tuple) and value and isinstance(value[0], _NESTED):
        for stored_item, item in zip(stored, value, strict=True):
            _refuse_extras(stored_item, item)
