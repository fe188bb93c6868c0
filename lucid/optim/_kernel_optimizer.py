"""The step that the built-in optimisers share: one kernel per group, ready for `compile`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import mlx.core as mx

from lucid._core import (
    GENERAL,
    Op,
    Tensor,
    apply_recurring,
    cast,
    constant,
    first_alike,
    guard,
    memory_of,
    move,
    on_every_call,
    snapshot,
    write,
)
from lucid._core.api.arguments import as_real, describe
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.devices import device
from lucid._core.base.errors import InvalidArgument, LucidError
from lucid._core.base.situations import EAGER, ON_GPU
from lucid._core.kernels.conversion import make_complex
from lucid._ops.basics.from_data import tensor
from lucid.optim._optimizer import Group, Optimizer

Arrays = dict[str, mx.array]

_SCALARS = ("step", "mu_product")  # state that is one float32, and not shaped as its parameter
moment_dtype = widened  # of the other state, from its parameter's


class Rule:
    """The arithmetic of an optimiser. A subclass is a frozen dataclass of on-off switches.

    Switches choose the graph, so `compile` traces again when one changes. Numbers are inputs of
    the graph, so they may change freely.
    """

    @classmethod
    def of(cls, group: Group) -> Rule:
        """Read the switches of a group."""
        raise NotImplementedError

    def numbers(self, group: Group) -> dict[str, float]:
        """Check a group's hyperparameters, and work out the coefficients in double precision."""
        raise NotImplementedError

    def state_names(self) -> tuple[str, ...]:
        """Name the tensors that are kept for each parameter. A `"step"` is counted for it."""
        raise NotImplementedError

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        """Return the coefficients for parameters that are taking their step number `step`."""
        return numbers

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        """Return the new parameter, and put the new state in `state`, which at first has none."""
        raise NotImplementedError


class _Entry(NamedTuple):
    """A parameter that is about to be updated."""

    param: Tensor
    grad: Tensor
    state: dict[str, Tensor]
    kept: dict[str, Tensor]  # the part of `state` that the rule reads


class KernelOptimizer(Optimizer):
    """An optimiser that applies a `Rule` to each parameter."""

    _rule: ClassVar[type[Rule]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient.

        `closure`, if given, is called first to compute the gradients, and its result is returned.
        """
        loss = None
        if closure is not None:
            with GradMode(True):
                loss = closure()
        self._step_unless(None)
        return loss

    def _can_skip(self) -> bool:
        """Tell whether `_step_unless` can stand in for `step`: it cannot take back new state."""
        if type(self).step is not KernelOptimizer.step or "step" in self.__dict__:
            return False
        return self._has_state()

    def _step_unless(self, skips: Tensor | None) -> None:
        """Take a step that changes nothing if a 0-d bool tensor, which is not read, holds True."""
        with GradMode(False):
            # Everything is checked before anything is written.
            indices = range(len(self.param_groups))
            for update in [each for index in indices for each in self._plan(index)]:
                update(skips)

    def __lucid_tensors__(self) -> list[Any]:
        if type(self).step is not KernelOptimizer.step:
            return super().__lucid_tensors__()
        return [*Optimizer._params(self), self.state]

    def _has_state(self) -> bool:
        """Tell whether a step would add nothing to `state`."""
        for group in self.param_groups:
            names = set(self._rule.of(group).state_names())
            for param in group["params"]:
                if param.grad is not None and not names <= self.state.get(param, {}).keys():
                    return False
        return True

    def _plan(self, index: int) -> list[Callable[[Tensor | None], None]]:
        """Return the functions that update a group, each with one kernel."""

        def current_rule() -> Rule:
            return self._rule.of(self.param_groups[index])

        guard(current_rule)
        rule = current_rule()
        numbers = _Numbers(lambda: rule.numbers(self.param_groups[index]))
        names = rule.state_names()
        batches: defaultdict[tuple[device, dtypes.dtype, int], list[_Entry]] = defaultdict(list)
        turn = 0  # a parameter that uses memory which an earlier one writes waits for that write
        written: set[object] = set()
        for param in self.param_groups[index]["params"]:
            if (grad := param.grad) is not None:
                state = self.state[param] if names else {}
                kept = {name: state[name] for name in names if name in state}
                _check_state(kept, param)
                own = [memory_of(each) for each in (param, *kept.values())]
                if memory_of(grad) in written or not written.isdisjoint(own):
                    turn, written = turn + 1, set()
                written.update(own)
                dtype = dtypes.float64 if param.dtype is dtypes.float64 else dtypes.float32
                batches[param.device, dtype, turn].append(_Entry(param, grad, state, kept))
        return [
            partial(_update, rule, entries, numbers.as_tensors(dtype))
            for (_, dtype, _), entries in batches.items()
        ]

    def _check_group(self, group: Group) -> None:
        try:
            if group["differentiable"]:
                raise InvalidArgument(
                    "differentiable=True is not supported; write the update with tensor operations"
                )
            self._rule.of(group).numbers(group)
        except LucidError as error:
            error.op = type(self).__name__
            raise

    def _loaded_state(self, saved: dict[str, Any], param: Tensor, group: Group) -> dict[str, Any]:
        names = self._rule.of(group).state_names()
        saved = {name: value for name, value in saved.items() if value is not None}
        if saved and (missing := [name for name in names if name not in saved]):
            raise InvalidArgument(f"the saved state of a {describe(param)} lacks {missing}")
        kept = {
            name: tensor(saved[name], state_dtype(name, param), param.device)
            for name in names
            if name in saved
        }
        _check_state(kept, param)
        return super()._loaded_state(saved, param, group) | kept


class _Numbers:
    """A group's coefficients as tensors, which `compile` renews before each call."""

    def __init__(self, compute: Callable[[], dict[str, float]]) -> None:
        self._values: dict[str, float] = {}
        self._tensors: dict[dtypes.dtype, dict[str, Tensor]] = {}
        on_every_call(lambda: self._values.update(compute()))

    def as_tensors(self, dtype: dtypes.dtype) -> dict[str, Tensor]:
        if dtype not in self._tensors:
            self._tensors[dtype] = {
                name: on_every_call(partial(self._constant, name, dtype)) for name in self._values
            }
        return self._tensors[dtype]

    def _constant(self, name: str, dtype: dtypes.dtype) -> Tensor:
        return constant(self._values[name], dtype)


def hyperparameter(value: Any, name: str, below: float = math.inf) -> float:
    """Return a number that is at least 0 and less than `below`."""
    number = as_real(value, name)
    if not 0 <= number < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise InvalidArgument(f"{name} must be at least 0 and {limit}, got {number}")
    return float(number)


def move_average(state: Arrays, name: str, sample: mx.array, weight: mx.array) -> mx.array:
    """Move a running average, which starts at 0, towards a sample, and return it."""
    # Not `decay * old + weight * sample`: rounded, those two factors do not add up to 1.
    old = state.get(name)
    state[name] = weight * sample if old is None else old + weight * (sample - old)
    return state[name]


def descent_gradient(rule: Any, param: mx.array, grad: mx.array, numbers: Arrays) -> mx.array:
    """Return the gradient after a rule's switches `maximize` and `decays`, which is L2 decay."""
    if rule.maximize:
        grad = -grad
    return grad + numbers["weight_decay"] * param if rule.decays else grad


def state_dtype(name: str, param: Tensor) -> dtypes.dtype:
    """Return the dtype in which a part of a parameter's state is kept."""
    return dtypes.float32 if name in _SCALARS else moment_dtype(param.dtype)


def _check_state(kept: dict[str, Tensor], param: Tensor) -> None:
    for name, value in kept.items():
        shape = () if name in _SCALARS else param.shape
        if not isinstance(value, Tensor) or value.shape != shape:
            raise InvalidArgument(f"{name!r} must have shape {shape}, got {describe(value)}")
        if value.device is not param.device or value.dtype is not state_dtype(name, param):
            raise InvalidArgument(
                f"a parameter is {param.dtype} on '{param.device}', but its {name!r} is "
                f"{value.dtype} on '{value.device}'; after moving or casting a model, call "
                "optimizer.load_state_dict(optimizer.state_dict())"
            )


def _update(
    rule: Rule, entries: list[_Entry], numbers: dict[str, Tensor], skips: Tensor | None
) -> None:
    if skips is not None:
        numbers = numbers | {"skips": move(skips, entries[0].param.device)}
    # Parameters that began together hold the very same count, and share the work on it.
    counted = [entry.kept["step"] for entry in entries if "step" in entry.kept]
    firsts = first_alike(counted)
    distinct = {first: number for number, first in enumerate(dict.fromkeys(firsts))}
    inputs, remaining = [*numbers.values(), *[counted[i] for i in distinct]], iter(firsts)
    layouts: list[tuple[Any, ...]] = []
    for param, grad, _, kept in entries:
        own = [name for name in kept if name != "step"]
        inputs += (param, grad, *[kept[name] for name in own])
        layouts.append((distinct[next(remaining)] if "step" in kept else len(distinct), *own))
    settings = rule, tuple(numbers), len(distinct), tuple(layouts)
    results = iter(apply_recurring(_updating, settings, *inputs))
    names = rule.state_names()
    counts = list(islice(results, len(distinct) + 1 if "step" in names else 0))
    for (param, _, state, kept), layout in zip(entries, layouts, strict=True):
        write(param, next(results))
        for name in names:
            value = counts[layout[0]] if name == "step" else next(results)
            if value.dtype is not (dtype := state_dtype(name, param)):
                value = cast(value, dtype)
            state[name] = write(kept[name], value) if name in kept else snapshot(value)


def _updating(*settings: Any) -> Op:
    fused = partial(_kernel, _fused_update, *settings)
    return Op(GENERAL, partial(_kernel, _updated, *settings), routes={ON_GPU | EAGER: fused})


def _kernel(
    update: Callable[..., list[mx.array]],
    rule: Rule,
    number_names: Sequence[str],
    known_counts: int,
    layouts: Sequence[Any],
    *arrays: mx.array,
) -> list[mx.array]:
    """Take the numbers, the distinct step counts, then each parameter with its gradient and state.

    A layout says which count a parameter has, where one past the last is a new one, and names the
    rest of its state. The results are the new counts, then each new parameter and its state.
    """
    inputs = iter(arrays)
    numbers = dict(zip(number_names, inputs, strict=False))
    results, by_count = [], [numbers]
    if "step" in rule.state_names():
        counts = list(islice(inputs, known_counts))
        results = [*[count + 1 for count in counts], mx.ones((), mx.float32)]
        by_count = [rule.at_step(step, numbers) for step in results]
        results[:-1] = _unless_skipped(numbers, counts, results[:-1])
    for count, *kept in layouts:
        param, grad = next(inputs), next(inputs)
        results += update(rule, param, grad, dict(zip(kept, inputs, strict=False)), by_count[count])
    return results


def _updated(
    rule: Rule, param: mx.array, grad: mx.array, kept: Arrays, numbers: Arrays
) -> list[mx.array]:
    """Return the new parameter and its new state, apart from the step count."""
    state = {name: _as_wide_real(array) for name, array in kept.items()}
    updated = rule.update(_as_wide_real(param), _as_wide_real(grad), state, numbers)
    own = [state[name] for name in rule.state_names() if name != "step"]
    if param.dtype == mx.complex64:  # a scalar has no dimension for the two parts
        results = [make_complex(x[0], x[1]) if x.ndim else x for x in (updated, *own)]
    else:
        results = [updated.astype(param.dtype), *own]
    return _unless_skipped(numbers, [param, *kept.values()], results)


def _unless_skipped(numbers: Arrays, old: list[mx.array], new: list[mx.array]) -> list[mx.array]:
    if "skips" not in numbers:
        return new
    return [mx.where(numbers["skips"], *pair) for pair in zip(old, new, strict=True)]


def _fused_update(rule: Rule, param: mx.array, *rest: Any) -> list[mx.array]:
    """Do `_updated` in one pass over memory, where each of its ops would make one."""
    fuses = param.size and param.dtype != mx.complex64
    return _compiled(rule)(param, *rest) if fuses else _updated(rule, param, *rest)


@cache
def _compiled(rule: Rule) -> Callable[..., list[mx.array]]:
    return mx.compile(partial(_updated, rule))


def _as_wide_real(array: mx.array) -> mx.array:
    """Widen half precision, in which eps and small squares vanish, and split a complex array."""
    if array.dtype == mx.complex64:
        return mx.stack([array.real, array.imag])
    return array.astype(mx.float32) if array.itemsize < 4 else array
