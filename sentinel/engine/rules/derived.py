"""Computes derived series from the programs that `layout` writes."""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import Rows
from sentinel.engine.rules.formula import Operation


@kernel
def evaluate(
    program: NDArray[np.int32], series: Rows, since: float, constants: NDArray[np.float64], stack: NDArray[np.float64]
) -> float:
    """Run (operation, argument) pairs. NaN until every operand has a value newer than `since`.

    Operands may come in separate messages, and a new one over an old one would be a value that never was.
    """
    top = -1
    for at in range(0, len(program), 2):
        operation, argument = program[at], program[at + 1]
        if operation == Operation.SERIES:
            top += 1
            operand = series[argument]
            stack[top] = operand.value if operand.has_value and operand.time > since else math.nan
        elif operation == Operation.NUMBER:
            top += 1
            stack[top] = constants[argument]
        else:
            top -= 1
            if operation == Operation.ADD:
                stack[top] += stack[top + 1]
            elif operation == Operation.SUBTRACT:
                stack[top] -= stack[top + 1]
            elif operation == Operation.MULTIPLY:
                stack[top] *= stack[top + 1]
            else:
                stack[top] /= stack[top + 1]
    return float(stack[0])
