"""One step of each recurrent network, and the layers that take a single step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from lucid._core import cast, lowered, lowered_dtype
from lucid._core.api.arguments import as_int, describe
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Layer
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._arguments import check_choice, check_shape_of, wide

State = Sequence[Tensor]  # the hidden state and, in an LSTM, the cell state


class Recurrent(Layer):
    """What the cells and the layers over whole sequences share."""

    _gates: ClassVar[int]
    _parts: ClassVar[int] = 1  # tensors in a state

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if min(as_int(input_size, "input_size"), as_int(hidden_size, "hidden_size")) < 1:
            raise InvalidArgument(
                f"input_size and hidden_size must be positive, got {input_size} and {hidden_size}"
            )
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from within `1 / sqrt(hidden_size)` of zero."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        """Return the next state, given the linear maps of the input and of the hidden state."""
        raise NotImplementedError

    def _shapes(self, inputs: int, outputs: int) -> dict[str, Shape]:
        rows = self._gates * self.hidden_size
        weights: dict[str, Shape] = {"weight_ih": (rows, inputs), "weight_hh": (rows, outputs)}
        return weights | ({"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {})

    def _weight(self, name: str) -> Any:
        """Return a parameter in the dtype to calculate in, or None if there is none."""
        parameter = getattr(self, name, None)
        return None if parameter is None else wide(parameter)

    def _check_input(self, input: Tensor, weight: Tensor, ranks: Sequence[int], form: str) -> None:
        name = type(self).__name__
        if not isinstance(input, Tensor) or input.dtype is not lowered_dtype(weight):
            raise InvalidType(f"{name}: expected a {weight.dtype} input, got {describe(input)}")
        if input.ndim not in ranks or input.shape[-1] != self.input_size:
            raise InvalidArgument(
                f"{name}: expected an input of shape ({form}, {self.input_size}), got {input.shape}"
            )

    def _start(self, input: Tensor, hx: Any, shapes: Sequence[Shape]) -> State:
        """Return the state that was given, or zeros, in the dtype to calculate in."""
        if hx is None:
            return [wide(input.new_zeros(shape)) for shape in shapes]
        name, state = type(self).__name__, [hx] if len(shapes) == 1 else hx
        if not isinstance(state, tuple | list) or len(state) != len(shapes):
            raise InvalidType(f"{name}: hx must be a pair (hidden, cell), got {describe(hx)}")
        state = [*map(lowered, state)]
        for label, each, shape in zip(("hidden", "cell"), state, shapes, strict=False):
            check_shape_of(f"{name}: the {label} state", each, shape)
            if each is None or each.dtype is not input.dtype:
                raise InvalidType(
                    f"{name}: the {label} state must be {input.dtype}, got {describe(each)}"
                )
        return [wide(each) for each in state]

    def _finish(self, input: Tensor, state: State) -> Any:
        parts = tuple([cast(each, input.dtype) for each in state])
        return parts[0] if len(parts) == 1 else parts


class ElmanStep(Recurrent):
    """The rule of `RNN` and `RNNCell`."""

    _gates = 1

    @cached_property
    def mode(self) -> str:
        """`"RNN_TANH"` or `"RNN_RELU"`."""
        return f"RNN_{self.nonlinearity.upper()}"

    def _choose(self, nonlinearity: str) -> None:
        check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        self.nonlinearity = nonlinearity

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        total = from_input + from_hidden
        return [total.tanh() if self.nonlinearity == "tanh" else total.relu()]


class LSTMStep(Recurrent):
    """The rule of `LSTM` and `LSTMCell`."""

    mode = "LSTM"
    _gates = 4
    _parts = 2

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        admit, keep, candidate, emit = (from_input + from_hidden).chunk(4, -1)
        cell = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
        return [emit.sigmoid() * cell.tanh(), cell]


class GRUStep(Recurrent):
    """The rule of `GRU` and `GRUCell`."""

    mode = "GRU"
    _gates = 3

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        split = 2 * self.hidden_size
        reset, keep = (from_input[..., :split] + from_hidden[..., :split]).sigmoid().chunk(2, -1)
        candidate = (from_input[..., split:] + reset * from_hidden[..., split:]).tanh()
        return [candidate + keep * (state[0] - candidate)]


class _Cell(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        shapes = self._shapes(input_size, hidden_size)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            made = new_parameter(shapes[name], device, dtype) if name in shapes else None
            self.register_parameter(name, made)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        input = lowered(input)
        self._check_input(input, self.weight_ih, (1, 2), "batch")
        state = self._start(input, hx, [(*input.shape[:-1], self.hidden_size)] * self._parts)
        from_input = F.linear(wide(input), self._weight("weight_ih"), self._weight("bias_ih"))
        from_hidden = F.linear(state[0], self._weight("weight_hh"), self._weight("bias_hh"))
        return self._finish(input, self._step(from_input, from_hidden, state))


class RNNCell(_Cell, ElmanStep):
    """One step of an `RNN`: `cell(input, hidden)` gives the next hidden state.

    The input is of shape `(batch, input_size)`, or has no batch. A state that is left out is zeros.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        bias: Give the linear maps a bias.
        nonlinearity: `"tanh"` or `"relu"`.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.RNNCell(3, 4)(lucid.ones(2, 3)).shape
        (2, 4)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._choose(nonlinearity)


class LSTMCell(_Cell, LSTMStep):
    """One step of an `LSTM`: `cell(input, (hidden, cell_state))` gives the next such pair.

    The input is of shape `(batch, input_size)`, or has no batch. A state that is left out is zeros.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        bias: Give the linear maps a bias.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> hidden, cell = lucid.nn.LSTMCell(3, 4)(lucid.ones(2, 3))
        >>> hidden.shape
        (2, 4)
    """


class GRUCell(_Cell, GRUStep):
    """One step of a `GRU`: `cell(input, hidden)` gives the next hidden state.

    The input is of shape `(batch, input_size)`, or has no batch. A state that is left out is zeros.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        bias: Give the linear maps a bias.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.GRUCell(3, 4)(lucid.ones(2, 3)).shape
        (2, 4)
    """
