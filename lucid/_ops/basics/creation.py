"""New tensors from a shape or a range."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypedDict, Unpack

import mlx.core as mx

from lucid._core.api.arguments import Size, as_int, as_number, as_real, as_shape, resolve_dim
from lucid._core.api.decorators import op
from lucid._core.api.promotion import number_dtype
from lucid._core.base import dtypes
from lucid._core.base.devices import META, DeviceLike, as_device, float64_home
from lucid._core.base.dtypes import DTypeLike, Kind, Number, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import ALWAYS_FITS, Shape, check_allocation
from lucid._core.base.streams import on_cpu
from lucid._core.deferred.tensors import is_deferred
from lucid._core.dispatch.calls import apply, rearrange
from lucid._core.dispatch.casting import cast, cast_and_move
from lucid._core.dispatch.constants import constant
from lucid._core.dispatch.ops import CREATION, POINTWISE, Op, Routes
from lucid._core.dispatch.value_checks import require_range
from lucid._core.lazy.values import Bounds
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.from_data import tensor
from lucid._ops.basics.gradients import requires_grad_


class Options(TypedDict, total=False):
    """The keywords that every factory takes."""

    dtype: DTypeLike | None
    device: DeviceLike | None
    requires_grad: bool


def check_options(options: Options) -> None:
    """Raise for a keyword that no factory takes."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise InvalidType(
            f"unexpected keyword {min(unknown)!r}; expected dtype, device or requires_grad"
        )


def like(input: Tensor, options: Options) -> Options:
    """Return factory options that default to the dtype and device of `input`."""
    return {
        **options,
        "dtype": as_dtype(options.get("dtype"), input.dtype),
        "device": as_device(options.get("device"), input.device),
    }


def size_argument(positional: tuple[Size, ...], keyword: Size | None) -> Shape:
    """Return the shape that `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))` asks for."""
    if bool(positional) == (keyword is not None):
        raise InvalidType("expected one size, as in (2, 3); for a 0-d tensor it is ()")
    return as_shape(positional or keyword)


def create(
    kernel: Callable[..., mx.array],
    shape: Shape,
    dtype: dtypes.dtype,
    options: Options,
    *inputs: Tensor,
    bounds: Bounds | None = None,
    routes: Routes | None = None,
) -> Tensor:
    """Run a factory's kernel, which gives `shape` in the storage type of `dtype`."""
    check_options(options)
    device = as_device(options.get("device"))
    check_allocation(shape, dtype.itemsize, device)
    if 0 in shape or device is META:  # an empty kernel might still work through a huge dimension
        empty: Options = {**options, "dtype": dtype}
        return zeros(shape, **empty)
    known = bounds if dtype._kind is Kind.INTEGER else None
    result = apply(Op(CREATION, kernel, bounds=known, routes=routes), *inputs, device=device)
    return requires_grad_(cast(result, dtype), options.get("requires_grad", False))


@op
def full(size: Size, fill_value: Number | Tensor, **options: Unpack[Options]) -> Tensor:
    """Return a tensor filled with one number, whose type gives the dtype unless one is named.

    Args:
        size: The shape.
        fill_value: A number, or a 0-d tensor, which is evaluated.
        dtype: The dtype of the result. If None: bool, int64, the default floating dtype or
            complex64, as `fill_value` is.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.full((3,), 7), lucid.full((2,), 0.5)
        (tensor([7, 7, 7]), tensor([0.5000, 0.5000]))
    """
    check_options(options)
    shape, number = as_shape(size), as_number(fill_value, "fill_value")
    fill = constant(number, as_dtype(options.get("dtype"), number_dtype(number)))
    device = as_device(options.get("device"))
    result = rearrange(lambda array: mx.full(shape, array), fill, device=device)
    return requires_grad_(result, options.get("requires_grad", False))


@op
def zeros(*sizes: Size, size: Size | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of zeros.

    Args:
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.zeros(2, 3).tolist()
        [[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    return full(size_argument(sizes, size), 0.0, **options)


@op
def ones(*sizes: Size, size: Size | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of ones.

    Args:
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.ones(2, 3).tolist()
        [[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]]
    """
    return full(size_argument(sizes, size), 1.0, **options)


@op
def empty(*sizes: Size, size: Size | None = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor to be filled in. It starts as zeros, never as leftover memory.

    Args:
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.empty(2, 3).shape
        (2, 3)
    """
    return zeros(*sizes, size=size, **options)


@op
def full_like(input: Tensor, fill_value: Number | Tensor, **options: Unpack[Options]) -> Tensor:
    """Return a tensor filled with one number, with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        fill_value: A number, or a 0-d tensor, which is evaluated.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.full_like(lucid.arange(3), 7)
        tensor([7, 7, 7])
    """
    settings = like(input, options)
    if input.nbytes <= ALWAYS_FITS or not is_deferred(input):
        return full(input.shape, fill_value, **settings)
    fill = full((), fill_value, **settings).detach()
    # Only its shape is used, but as a step on the input this is made a few rows at a time too.
    filling = Op(POINTWISE, lambda number, rows: mx.full(rows.shape, number), sources=1)
    result = apply(filling, fill, cast(input, dtypes.bool_), device=fill.device)
    return requires_grad_(result, settings.get("requires_grad", False))


@op
def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return zeros with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.zeros_like(lucid.arange(3))
        tensor([0, 0, 0])
    """
    return full_like(input, 0, **options)


@op
def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return ones with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.ones_like(lucid.arange(3))
        tensor([1, 1, 1])
    """
    return full_like(input, 1, **options)


@op
def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """Return `empty` with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.empty_like(lucid.arange(3)).shape
        (3,)
    """
    return zeros_like(input, **options)


@op(planned=False)
def new_tensor(input: Tensor, data: object, **options: Unpack[Options]) -> Tensor:
    """Return `tensor(data)` with this tensor's dtype and device.

    Args:
        input: The tensor to take after.
        data: What to copy: anything that `lucid.tensor` takes.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.ones(1).new_tensor([1, 2])
        tensor([1., 2.])
    """
    return tensor(data, **like(input, options))


@op
def new_full(
    input: Tensor, size: Size, fill_value: Number | Tensor, **options: Unpack[Options]
) -> Tensor:
    """Return `full` with this tensor's dtype and device.

    Args:
        input: The tensor to take after.
        size: The shape.
        fill_value: A number, or a 0-d tensor, which is evaluated.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.ones(1).new_full((2,), 7)
        tensor([7., 7.])
    """
    return full(size, fill_value, **like(input, options))


@op
def new_zeros(
    input: Tensor, *sizes: Size, size: Size | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return `zeros` with this tensor's dtype and device.

    Args:
        input: The tensor to take after.
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.arange(5).new_zeros(2)
        tensor([0, 0])
    """
    return zeros(*sizes, size=size, **like(input, options))


@op
def new_ones(
    input: Tensor, *sizes: Size, size: Size | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return `ones` with this tensor's dtype and device.

    Args:
        input: The tensor to take after.
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.arange(5).new_ones(2)
        tensor([1, 1])
    """
    return ones(*sizes, size=size, **like(input, options))


@op
def new_empty(
    input: Tensor, *sizes: Size, size: Size | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return `empty` with this tensor's dtype and device.

    Args:
        input: The tensor to take after.
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.arange(5).new_empty(2).shape
        (2,)
    """
    return empty(*sizes, size=size, **like(input, options))


@op
def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    **options: Unpack[Options],
) -> Tensor:
    """Return `start, start + step, ...` up to but excluding `end`. `arange(n)` counts from 0.

    Each element is computed on its own, so a long range does not drift.

    Args:
        start: The first number.
        end: Where to stop.
        step: The distance between neighbours. It is negative to count down.
        dtype: The dtype of the result. If None, int64 when all three numbers are integers, and
            otherwise the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Raises:
        InvalidArgument: If `step` is 0 or leads away from `end`, or the range does not fit an
            integer `dtype`.

    Example:
        >>> lucid.arange(4), lucid.arange(5, 0, -2)
        (tensor([0, 1, 2, 3]), tensor([5, 3, 1]))
        >>> lucid.arange(0, 1, 0.25)
        tensor([0.0000, 0.2500, 0.5000, 0.7500])
    """
    if end is None:
        start, end = 0, start
    first, stop, stride = as_real(start, "start"), as_real(end, "end"), as_real(step, "step")
    exact = all(isinstance(each, int) for each in (first, stop, stride))
    dtype = as_dtype(options.get("dtype"), dtypes.int64 if exact else None)
    if dtype is dtypes.bool_:
        raise InvalidType("a range cannot have dtype lucid.bool; use an integer or floating dtype")
    if not stride or not all(map(math.isfinite, (first, stop, stride))):
        raise InvalidArgument(
            f"expected finite numbers and a step other than 0, got {start, end, step}"
        )
    if (stop - first) * stride < 0:
        raise InvalidArgument(f"a step of {stride} never gets from {first} to {stop}")
    count = -((first - stop) // stride) if exact else math.ceil(min((stop - first) / stride, 1e300))
    if dtype._kind is Kind.INTEGER and first == int(first) and stride == int(stride):
        return _integer_range(int(first), int(stride), int(count), dtype, options)
    return _in_float64(
        lambda steps: float(first) + steps * float(stride),
        int(count),
        (first, first + stride * max(count - 1, 0)),
        dtype,
        options,
    )


@op
def linspace(
    start: Number | Tensor, end: Number | Tensor, steps: int, **options: Unpack[Options]
) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end`, both included.

    Args:
        start: The first number.
        end: The last number.
        steps: How many numbers there are. One step gives `start`.
        dtype: The dtype of the result. If None, the default floating one, or complex64 for complex
            ends.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.linspace(0, 1, 5)
        tensor([0.0000, 0.2500, 0.5000, 0.7500, 1.0000])
    """
    first, last, count = as_number(start, "start"), as_number(end, "end"), as_int(steps, "steps")
    if isinstance(first, complex) or isinstance(last, complex):
        if not as_dtype(options.get("dtype"), dtypes.complex64).is_complex:
            raise InvalidType(f"complex end points do not fit {as_dtype(options['dtype'])}")
        parts: Options = {"dtype": dtypes.float32, "device": options.get("device")}
        real = linspace(first.real, last.real, count, **parts)
        line = real + 1j * linspace(first.imag, last.imag, count, **parts)
        return requires_grad_(line, options.get("requires_grad", False))
    intervals = max(count - 1, 1)
    stride = (last - first) / intervals
    if math.isinf(stride):
        stride = last / intervals - first / intervals

    def from_the_nearer_end(index: mx.array) -> mx.array:
        upper = float(last) - (count - 1 - index) * stride
        return mx.where(index < max(count // 2, 1), float(first) + index * stride, upper)

    dtype = as_dtype(options.get("dtype"))
    return _in_float64(from_the_nearer_end, count, (first, last), dtype, options)


@op
def logspace(
    start: float | Tensor,
    end: float | Tensor,
    steps: int,
    base: float = 10.0,
    **options: Unpack[Options],
) -> Tensor:
    """Return `base` to the power of `linspace(start, end, steps)`, rounded once from float64.

    Args:
        start: The first exponent.
        end: The last exponent.
        steps: How many numbers there are.
        base: The number that is raised to each exponent.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.logspace(0, 3, 4, base=2)
        tensor([1., 2., 4., 8.])
    """
    check_options(options)
    dtype = as_dtype(options.get("dtype"))
    first, last = as_real(start, "start"), as_real(end, "end")
    device = as_device(options.get("device"))
    exponents = linspace(first, last, steps, dtype=dtypes.float64, device=float64_home(device))
    powers = apply(
        Op(POINTWISE, mx.power), constant(as_real(base, "base"), dtypes.float64), exponents
    )
    if dtype._limits is not None:
        # Only the check is wanted: a deferred one returns floats clipped to 2**53.
        require_range(
            powers, *dtype._limits, lambda found: InvalidArgument(f"{found} does not fit {dtype}")
        )
    result = cast_and_move(powers, dtype, device)
    return requires_grad_(result, options.get("requires_grad", False))


@op
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Return an `n` by `m` matrix with ones on the diagonal. It is square unless `m` is given.

    Args:
        n: The number of rows.
        m: The number of columns.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.eye(2, 3).tolist()
        [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    shape, dtype = as_shape((n, n if m is None else m)), as_dtype(options.get("dtype"))

    def kernel() -> mx.array:  # `mx.eye` scatters, which Metal refuses for 8-byte dtypes
        return (mx.arange(shape[0])[:, None] == mx.arange(shape[1])).astype(dtype._mlx)

    return create(kernel, shape, dtype, options, bounds=(0, 1))


@op
def iota(shape: Size, dim: int = 0, **options: Unpack[Options]) -> Tensor:
    """Return a tensor in which each element is its own position along `dim`.

    Args:
        shape: The shape of the result.
        dim: The dimension to count along, from 0. The count repeats along the others.
        dtype: The dtype of the result. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.iota((2, 3), dim=1).tolist()
        [[0.0, 1.0, 2.0], [0.0, 1.0, 2.0]]
    """
    sizes = as_shape(shape)
    dim = resolve_dim(dim, len(sizes))
    dtype, device = as_dtype(options.get("dtype")), options.get("device")
    check_options(options)
    if 0 in sizes:
        return zeros(sizes, **options)
    line = arange(sizes[dim] if sizes else 1, dtype=dtype, device=device)
    upright = tuple([size if each == dim else 1 for each, size in enumerate(sizes)])
    result = rearrange(lambda array: mx.broadcast_to(array.reshape(upright), sizes), line)
    return requires_grad_(result, options.get("requires_grad", False))


def _integer_range(
    first: int, stride: int, count: int, dtype: dtypes.dtype, options: Options
) -> Tensor:
    last = first + stride * max(count - 1, 0)
    bounds = _check_fit((first, last), dtype) if count else None

    def kernel() -> mx.array:
        if (first, stride) == (0, 1):
            return mx.arange(count, dtype=mx.int64).astype(dtype._mlx)
        # Modulo 2**64 the result is exact even where a product on the way is not.
        start, step = (
            mx.array((each + 2**63) % 2**64 - 2**63, mx.int64) for each in (first, stride)
        )
        return (start + mx.arange(count, dtype=mx.int64) * step).astype(dtype._mlx)

    return create(kernel, (count,), dtype, options, bounds=bounds)


def _in_float64(
    formula: Callable[[mx.array], mx.array],
    count: int,
    ends: tuple[float, float],
    dtype: dtypes.dtype,
    options: Options,
) -> Tensor:
    """Compute `formula(0, 1, ...)` in float64 and round once. Metal has the CPU do it."""
    bounds = _check_fit(ends, dtype) if count and dtype._kind is Kind.INTEGER else None

    def kernel() -> mx.array:
        with on_cpu():
            return formula(mx.arange(count, dtype=mx.int32).astype(mx.float64)).astype(dtype._mlx)

    exact = bounds is not None and dtypes.holds(dtypes.float64, *bounds)
    if bounds is not None and not exact:
        raise InvalidArgument(f"{ends} is too large for exact fractional steps; use integer steps")
    return create(kernel, (count,), dtype, options, bounds=bounds)


def _check_fit(ends: tuple[float, float], dtype: dtypes.dtype) -> Bounds:
    low, high = min(ends), max(ends)
    if not all(map(math.isfinite, ends)) or not dtypes.holds(dtype, int(low), int(high)):
        raise InvalidArgument(f"the range from {low} to {high} does not fit {dtype}")
    return int(low), int(high)
