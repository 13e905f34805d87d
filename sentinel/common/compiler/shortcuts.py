"""Quicker ways for numba to translate what kernels do most. They change the time to compile, and no result."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.cpython.builtins import do_minmax
from numba.extending import lower_builtin
from numba.np import arrayobj

from sentinel.common.compiler.translation import TARGET, TYPING


def install() -> None:
    _remember_signatures()
    TYPING.resolve_getattr = functools.cache(TYPING.resolve_getattr)
    TARGET.get_abi_sizeof = functools.cache(TARGET.get_abi_sizeof)
    TARGET.get_getattr = functools.partial(_attribute_reader, TARGET.get_getattr)
    lower_builtin(operator.getitem, types.Array, types.Integer)(_get_item)
    lower_builtin(operator.setitem, types.Array, types.Integer, types.Number)(_set_item)
    _compare_in_place(min, operator.lt)
    _compare_in_place(max, operator.gt)


def _remember_signatures() -> None:
    """Numba would search all overloads anew for every `+`, in each round of inference and again to translate it."""
    search = types.Function.get_call_type
    search_once = functools.cache(lambda function, arguments: search(function, TYPING, arguments, {}))

    def get_call_type(function: Any, context: Any, arguments: Any, named: Any) -> Any:
        return search(function, context, arguments, named) if named else search_once(function, tuple(arguments))

    types.Function.get_call_type = get_call_type


def _compare_in_place(function: Callable[..., Any], comparison: Callable[..., Any]) -> None:
    """Numba would compile a function for each pair of types that meets in `min` or `max`."""

    class OfNumbers(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, named: Any) -> Any:
            if len(arguments) < 2 or named or not all(isinstance(each, types.Number) for each in arguments):
                return None
            return templates.signature(TYPING.unify_types(*arguments), *arguments)

    known = TYPING.resolve_value_type(function)
    known.templates = (OfNumbers, *known.templates)
    lower_builtin(function, types.VarArg(types.Number))(
        lambda context, builder, signature, values: do_minmax(context, builder, signature.args, values, comparison)
    )


# To reach one item, numba copies the array's whole description to the stack, and leaves it to LLVM to undo that.


def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    if (array.ndim, array.layout) != (1, "C"):
        return arrayobj.getitem_arraynd_intp(context, builder, signature, values)
    return arrayobj.load_item(context, builder, array, _item_pointer(context, builder, signature, values))


def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> None:
    array, _, number = signature.args
    if (array.ndim, array.layout) != (1, "C"):
        arrayobj.setitem_array(context, builder, signature, values)
    else:
        item = context.cast(builder, values[2], number, array.dtype)
        arrayobj.store_item(context, builder, array, item, _item_pointer(context, builder, signature, values))


def _item_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    position = context.data_model_manager[signature.args[0]].get_field_position
    length = builder.extract_value(values[0], [position("shape"), 0])
    index = arrayobj.fix_integer_index(context, builder, signature.args[1], values[1], length)
    return builder.gep(builder.extract_value(values[0], position("data")), [index])


def _attribute_reader(usual: Callable[..., Any], owner: Any, name: str) -> Any:
    is_array = isinstance(owner, types.Record) and isinstance(owner.typeof(name), types.NestedArray)
    return _array_in_record if is_array else usual(owner, name)


def _array_in_record(context: Any, builder: Any, record: Any, value: Any, name: str) -> Any:
    """All of its description but the address is constant."""
    array = record.typeof(name)
    model = context.data_model_manager[array]
    known = {"nitems": array.nitems, "itemsize": array.size, "shape": array.shape, "strides": array.strides}
    description = ir.Constant(model.get_value_type(), [known.get(field) for field in model._fields])
    data = cgutils.get_record_member(builder, value, record.offset(name), context.get_data_type(array.dtype))
    return builder.insert_value(description, data, model.get_field_position("data"))
