"""Recurrent layers over whole sequences."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from lucid._core import cast, lowered
from lucid._core.api.arguments import as_int
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument, warn
from lucid._ops.shapes.join import cat, stack
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._cells import ElmanStep, GRUStep, LSTMStep, Recurrent, State
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._arguments import as_fraction, wide
from lucid.nn.utils.rnn import PackedSequence


class _Stack(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if as_int(num_layers, "num_layers") < 1:
            raise InvalidArgument(f"num_layers must be positive, got {num_layers}")
        if not 0 <= as_int(proj_size, "proj_size") < hidden_size:
            raise InvalidArgument(f"proj_size must be from 0 to {hidden_size - 1}, got {proj_size}")
        if as_fraction(dropout, "dropout") and num_layers == 1:
            warn("dropout acts between layers, so it does nothing with num_layers=1")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        outputs = proj_size or hidden_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            shapes = self._shapes(outputs * len(suffixes) if layer else input_size, outputs)
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in suffixes:
                for name, shape in shapes.items():
                    self.register_parameter(name + suffix, new_parameter(shape, device, dtype))
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters, in one list for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _all_weights(self) -> list[list[str]]:
        kinds = [*self._shapes(1, 1), *["weight_hr"] * bool(self.proj_size)]
        suffixes = [each for layer in range(self.num_layers) for each in self._suffixes(layer)]
        return [[kind + suffix for kind in kinds] for suffix in suffixes]

    @cached_property  # libraries that wrap a weight change this list
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def _flat_weights(self) -> list[Tensor | None]:
        return [getattr(self, name, None) for name in self._flat_weights_names]

    def flatten_parameters(self) -> None:
        """Do nothing: the layout of the parameters in memory does not matter to Lucid."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        input = lowered(input)
        form = "batch, length" if self.batch_first else "length, batch"
        self._check_input(input, self.weight_ih_l0, (2, 3), form)
        batched = input.ndim == 3
        swapped = batched and self.batch_first
        steps = input.transpose(0, 1) if swapped else input
        if not len(steps):
            raise InvalidArgument(f"{type(self).__name__}: shape {input.shape} has no steps")
        state = self._start(input, hx, self._state_shapes(*steps.shape[1:-1]))
        if batched:
            rows, state = self._run(steps.flatten(0, 1), [steps.shape[1]] * len(steps), state)
            output = rows.unflatten(0, steps.shape[:2])
        else:
            output, state = self._run(steps, [1] * len(steps), [x.unsqueeze(1) for x in state])
            state = [each.squeeze(1) for each in state]
        return output.transpose(0, 1) if swapped else output, self._finish(input, state)

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        data, sizes = lowered(input.data), input._sizes()
        self._check_input(data, self.weight_ih_l0, (2,), "steps")
        state = self._start(data, hx, self._state_shapes(sizes[0]))
        rows, state = self._run(data, sizes, _reordered(state, input.sorted_indices))
        final = self._finish(data, _reordered(state, input.unsorted_indices))
        return input._replace(data=rows), final

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: self._parts]
        return [(self.num_layers * len(self._suffixes(0)), *batch, width) for width in widths]

    def _run(self, rows: Tensor, sizes: list[int], start: State) -> tuple[Tensor, State]:
        """Run every layer over the rows of all steps, of which step `t` has `sizes[t]`."""
        x = wide(rows)
        finals: list[State] = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            outputs = []
            for suffix in self._suffixes(layer):
                output, final = self._scan(x, sizes, [each[len(finals)] for each in start], suffix)
                outputs.append(output)
                finals.append(final)
            x = cat(outputs, 1) if self.bidirectional else outputs[0]
        return cast(x, rows.dtype), [stack(parts) for parts in zip(*finals, strict=True)]

    def _scan(self, x: Tensor, sizes: list[int], state: State, suffix: str) -> tuple[Tensor, State]:
        """Run one layer in one direction. A sequence's state waits at steps that it lacks."""
        names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
        weight_ih, bias_ih, weight_hh, bias_hh, weight_hr = (
            self._weight(n + suffix) for n in names
        )
        direction, outputs = -1 if suffix.endswith("reverse") else 1, []
        for from_input in F.linear(x, weight_ih, bias_ih).split(sizes)[::direction]:
            count = len(from_input)
            active = state if count == sizes[0] else [each[:count] for each in state]
            new = self._step(from_input, F.linear(active[0], weight_hh, bias_hh), active)
            if weight_hr is not None:
                new = [F.linear(new[0], weight_hr), *new[1:]]
            outputs.append(new[0])
            if count < sizes[0]:
                new = [cat([head, old[count:]]) for head, old in zip(new, state, strict=True)]
            state = new
        return cat(outputs[::direction]), state


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else [each.index_select(1, order) for each in state]


class LSTM(_Stack, LSTMStep):
    """Long short-term memory: `lstm(input, (hidden, cell))` gives `output, (hidden, cell)`.

    The input is of shape `(length, batch, input_size)`, or has no batch, or is a `PackedSequence`.
    The output has the last layer's hidden state at every step. A state is of shape
    `(num_layers * directions, batch, hidden_size)`, and starts from zeros unless it is given.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        num_layers: How many layers are stacked.
        bias: Give the linear maps a bias.
        batch_first: Put the batch before the length in the input and output, but not in a state.
        dropout: The share of each layer's output, except the last's, to drop in training.
        bidirectional: Also run from the end, and join the features of both directions.
        proj_size: If not 0, map the hidden state down to this many features.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> output, (hidden, cell) = lucid.nn.LSTM(3, 4, num_layers=2)(lucid.ones(5, 1, 3))
        >>> output.shape, hidden.shape
        ((5, 1, 4), (2, 1, 4))
    """


class GRU(_Stack, GRUStep):
    """Gated recurrent units: `gru(input, hidden)` gives `output, hidden`, shaped as in `LSTM`.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        num_layers: How many layers are stacked.
        bias: Give the linear maps a bias.
        batch_first: Put the batch before the length in the input and output, but not in a state.
        dropout: The share of each layer's output, except the last's, to drop in training.
        bidirectional: Also run from the end, and join the features of both directions.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> output, hidden = lucid.nn.GRU(3, 4, bidirectional=True)(lucid.ones(5, 1, 3))
        >>> output.shape, hidden.shape
        ((5, 1, 8), (2, 1, 4))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device=device, dtype=dtype)


class RNN(_Stack, ElmanStep):
    """Like `GRU`, but a step is `"tanh"` or `"relu"` of linear maps of the input and the state.

    Args:
        input_size: The features of a step.
        hidden_size: The features of a state.
        num_layers: How many layers are stacked.
        nonlinearity: `"tanh"` or `"relu"`.
        bias: Give the linear maps a bias.
        batch_first: Put the batch before the length in the input and output, but not in a state.
        dropout: The share of each layer's output, except the last's, to drop in training.
        bidirectional: Also run from the end, and join the features of both directions.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> output, hidden = lucid.nn.RNN(3, 4)(lucid.ones(5, 3))
        >>> output.shape, hidden.shape
        ((5, 4), (1, 4))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device=device, dtype=dtype)
        self._choose(nonlinearity)
