"""`Formula`: element-wise work that waits until its result is needed.

Waiting lets a chain of steps run as one pass over memory, and lets a caller take a part of the result without
computing the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from ..formats import decode
from ..runtime import Device, either_device, host
from . import compiled, on_host
from .arrays import Codes, device_of, moved
from .job import Job
from .program import Earlier, Leaf, Program, Reduction, Step, Symbol, fields_of, traced

_NUMBERS = (float, np.integer)
# NumPy makes an array of each shape, which takes longer than all else that a step does.
_broadcast = lru_cache(maxsize=1024)(np.broadcast_shapes)


class Formula:
    """`rule(*operands)`, with NumPy's broadcasting.

    An operand is a formula, an array, `Codes` or a float; the rule gets the last three as float64. Anything
    else is a hashable setting, and a GPU compiles one kernel for each choice of rules and settings. A rule
    may branch on settings alone. It returns an array or a tuple of them.
    """

    __slots__ = ("device", "operands", "rule", "shape", "steps")

    def __init__(self, rule: Callable[..., Any], *operands: Any) -> None:
        self.rule, self.operands = rule, operands
        #: At least the number of rules that an evaluation runs.
        self.steps = 1
        #: The GPU that holds any of its arrays, or else the host.
        self.device: Device = host
        shapes = set()
        for operand in operands:
            if type(operand) is Formula:
                self.steps += operand.steps
                shape, device = operand.shape, operand.device
            elif (array := _array_of(operand)) is not None:
                shape, device = array.shape, device_of(array)
            else:
                continue
            shapes.add(shape)
            if device is not self.device:
                self.device = either_device(self.device, device)
        shapes.discard(())
        self.shape: tuple[int, ...] = shapes.pop() if len(shapes) == 1 else _broadcast(*shapes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def map(self, rearrange: Callable[[Any], Any]) -> Formula:
        """The formula of `rearrange(result)`, for a function that only selects, repeats or moves elements."""
        device, shape = self.device, self.shape

        def moved_leaf(array: Any) -> Any:
            if not array.shape and shape:
                return array
            # A small array on the host goes to the GPU now, before rearranging makes it large.
            array, arrays = moved(array, device), device.arrays
            return arrays.asarray(
                rearrange(array if array.shape == shape else arrays.broadcast_to(array, shape))
            )

        with device.ordered():
            return _with_leaves(self, moved_leaf, {})

    def __getitem__(self, key: Any) -> Formula:
        """NumPy's indexing. Arrays in the key may live anywhere."""
        items = key if isinstance(key, tuple) else (key,)
        with self.device.ordered():
            here = tuple(item if _array_of(item) is None else moved(item, self.device) for item in items)
        return self.map(lambda array: array[here])

    def evaluate(self, device: Device | None = None, into: Sequence[Any] | None = None) -> Any:
        """What the rule returns, as float64 arrays on `device`, or else where the operands live.

        They are new, unless `into` has one for each output of the program.
        """
        device = device or self.device
        with device.ordered():
            return _runner(device).evaluate(self._job_on(device), into)

    def reduced(self, axes: int, *kinds: str) -> list[Any]:
        """The "sum", "min" or "max" of each of the rule's results over the last `axes` axes, in one pass.

        The last of `kinds` also serves for any further results. A result that is no array stays as it is.
        No terms give 0.
        """
        device, kept = self.device, len(self.shape) - axes
        with device.ordered():
            job = self._job_on(device)
            fields = [
                Reduction(kinds[min(at, len(kinds) - 1)], field.index) if isinstance(field, Symbol) else field
                for at, field in enumerate(fields_of(job.program.template))
            ]
            wanted = tuple([field for field in fields if type(field) is Reduction])
            if self.size:
                arrays = iter(_runner(device).reduce(job, kept, wanted))
            else:
                arrays = iter([device.arrays.zeros(self.shape[:kept]) for _ in wanted])
        return [next(arrays) if type(field) is Reduction else field for field in fields]

    def _job_on(self, device: Device) -> Job:
        program, leaves = self.program()
        order = _memory_order([leaf.array for leaf in leaves if type(leaf) is Codes], self.shape)
        return Job(program, [_on(leaf, device) for leaf in leaves], self.shape, order, device)

    def program(self) -> tuple[Program, list[Codes | float]]:
        """Its operations, and the arrays and numbers that they read."""
        steps: list[Step] = []
        leaves: list[Codes | float] = []
        self._append_to(steps, leaves, {})
        return traced(tuple(steps)), leaves

    def _append_to(self, steps: list[Step], leaves: list[Codes | float], seen: dict[int, Any]) -> Earlier:
        names = []
        for operand in self.operands:
            if isinstance(operand, float):
                leaves.append(operand)
                names.append(Leaf(len(leaves) - 1))
                continue
            if id(operand) not in seen:
                if type(operand) is Formula:
                    seen[id(operand)] = operand._append_to(steps, leaves, seen)
                elif _array_of(operand) is None:
                    seen[id(operand)] = operand
                else:
                    leaves.append(operand if type(operand) is Codes else Codes(operand, operand.dtype))
                    seen[id(operand)] = Leaf(len(leaves) - 1)
            names.append(seen[id(operand)])
        steps.append(Step(self.rule, tuple(names)))
        return Earlier(len(steps) - 1)


def common_device(*formulas: Formula) -> Device:
    return reduce(either_device, (formula.device for formula in formulas))


def _with_leaves(operand: Any, change: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    # As a closure this would refer to itself, and its arrays would have to wait for the garbage collector.
    if id(operand) not in done:
        if type(operand) is Formula:
            changed: Any = Formula(
                operand.rule, *[_with_leaves(each, change, done) for each in operand.operands]
            )
        elif type(operand) is Codes:
            changed = Codes(change(operand.array), operand.dtype)
        else:
            changed = operand if _array_of(operand) is None else change(operand)
        done[id(operand)] = changed
    return done[id(operand)]


def _runner(device: Device) -> Any:
    return on_host if device is host else compiled


def _array_of(operand: Any) -> Any:
    if type(operand) is Codes:
        return operand.array
    return operand if hasattr(operand, "strides") and not isinstance(operand, _NUMBERS) else None


def _on(leaf: Codes | float, device: Device) -> Codes | float:
    if not isinstance(leaf, Codes):
        return leaf
    source = device_of(leaf.array)
    if source is host and not leaf.array.shape:
        return float(decode(leaf.array.view(leaf.dtype)))
    return leaf if source is device else Codes(moved(leaf.array, device), leaf.dtype)


def _memory_order(arrays: list[Any], shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of the first array that is not broadcast, slowest first."""
    for array in arrays:
        if array.shape == shape and all(array.strides):
            return tuple(sorted(range(len(shape)), key=lambda axis: -abs(array.strides[axis])))
    return tuple(range(len(shape)))
