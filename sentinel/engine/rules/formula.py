"""Reads the arithmetic of a derived series. The text is parsed, never evaluated."""

import ast
from enum import IntEnum


class Operation(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    SERIES = 4
    NUMBER = 5


# Postfix order: a str is a series, a float is a constant.
Formula = list[Operation | str | float]

_OPERATIONS = {
    ast.Add: Operation.ADD,
    ast.Sub: Operation.SUBTRACT,
    ast.Mult: Operation.MULTIPLY,
    ast.Div: Operation.DIVIDE,
}


def parse_formula(text: str) -> Formula:
    """A name that is no plain word, or words joined by dots, goes in quotes: `"disk/used" / total`."""
    try:
        formula = _postfix(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, OverflowError, MemoryError, RecursionError):
        raise ValueError(f"the formula {text!r} is not arithmetic") from None
    if not any(isinstance(term, str) for term in formula):
        raise ValueError(f"the formula {text!r} names no series")
    return formula


def _postfix(node: ast.expr) -> Formula:
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATIONS:
            return [*_postfix(left), *_postfix(right), _OPERATIONS[type(operator)]]
        case ast.UnaryOp(ast.USub(), operand):
            return [0.0, *_postfix(operand), Operation.SUBTRACT]
        case ast.Constant(int(number) | float(number)):
            return [float(number)]
        case ast.Constant(str(name)) | ast.Name(name):
            return [name]
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, name):
            return [f"{_postfix(owner)[0]}.{name}"]
    raise ValueError(f"a formula holds only series, numbers, brackets and + - * /, not {ast.unparse(node)!r}")
