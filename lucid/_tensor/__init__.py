"""The `Tensor` class: its properties and operators, and the ops bound as methods."""

from __future__ import annotations

import builtins
import importlib
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import in_place
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, META, DeviceLike, is_metal
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidType, MissingAttribute
from lucid._core.tensor.base import TensorBase
from lucid._core.tensor.history import edge_of, is_leaf
from lucid._core.tensor.trace_hooks import grad_of
from lucid._ops import printing, random
from lucid._ops.basics import (
    conversion,
    creation,
    deferring,
    evaluation,
    gradients,
    interchange,
    storage_views,
)
from lucid._ops.basics.legacy import from_data_or_sizes
from lucid._ops.linalg import diagonals, einsum, matmul as matmul_ops, top_level
from lucid._ops.pointwise import (
    arithmetic,
    clamping,
    comparison,
    complex_numbers,
    digamma_bessel,
    division,
    exponential,
    exponents,
    logic,
    powers,
    rounding,
    signs,
    special,
    trigonometry,
)
from lucid._ops.pointwise.elementwise import Operand
from lucid._ops.reductions import (
    counting,
    cumulative,
    extrema,
    moments,
    quantiles,
    searching,
    softmax as softmax_ops,
    sorting,
    sums,
)
from lucid._ops.selection import (
    fill_where,
    gather as gather_ops,
    indexing,
    repeat as repeat_ops,
    scatter as scatter_ops,
)
from lucid._ops.shapes import (
    flip_roll,
    sized_split,
    split as split_ops,
    views as shape_ops,
    views_in_place,
)
from lucid._ops.signal import short_time
from lucid._tensor import pickling
from lucid._tensor.operators import augmented, caster, equality, operator, reflected

_equal, _unequal = equality(comparison.eq), equality(comparison.ne)


class Tensor(TensorBase):
    """An n-dimensional array on a device, computed when its values are needed.

    `lucid.tensor` and the factories, such as `lucid.zeros`, are the usual ways to make one. Most
    methods are the function of the same name with this tensor as its first argument. One whose
    name ends in `_` changes the tensor in place, and its views see that.

    An op returns at once, and the work happens when something reads the values, as `item`,
    `tolist`, `numpy` and printing do.

    Args:
        *data: Data, as for `lucid.tensor`, or the sizes of a tensor of zeros.
        dtype: The type of the elements.
        device: Where the tensor goes, if not to the default device.
        requires_grad: Whether it collects a gradient.

    Example:
        >>> x = lucid.Tensor(2, 3)
        >>> x[0] += 1
        >>> x.sum(1), x.shape, x.dtype
        (tensor([3., 0.]), (2, 3), lucid.float32)
    """

    __slots__ = ("__dict__",)
    __array_priority__ = 1000  # so that `ndarray + tensor` is a tensor

    def __init__(
        self,
        *data: Any,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
        requires_grad: builtins.bool = False,
    ) -> None:
        source = from_data_or_sizes(data, dtype, device)
        self._spec, self._storage = source._spec, source._storage
        self._view = self._edge = self._grad = None
        self.requires_grad = requires_grad

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether operations on this tensor are recorded for `backward`.

        Assigning to it is the same as `requires_grad_`. A result has it if one of its inputs does,
        except under `no_grad`.
        """
        return edge_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        gradients.requires_grad_(self, requires_grad)

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has added up for this tensor, or None.

        Only a leaf gets one, unless `retain_grad` was called. Assign None to start afresh, or a
        tensor of the same shape, dtype and device.

        Example:
            >>> x = lucid.tensor(3.0, requires_grad=True)
            >>> for _ in range(2):
            ...     (x * x).backward()
            >>> x.grad
            tensor(12.)
        """
        return grad_of(self)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        gradients.set_grad(self, grad)

    @property
    def data(self) -> Tensor:
        """The same values outside autograd, as `detach` gives them. Assigning replaces them.

        A write through it is not recorded. A leaf may be assigned data of another shape, dtype or
        device, and keeps its identity and hooks.

        Example:
            >>> weight = lucid.ones(2, requires_grad=True)
            >>> weight.data -= 1
            >>> weight
            tensor([0., 0.], requires_grad=True)
        """
        return gradients.detach(self)

    @data.setter
    def data(self, data: Tensor) -> None:
        gradients.set_data(self, data)

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether this tensor is not the result of a recorded operation.

        Example:
            >>> x = lucid.ones(1, requires_grad=True)
            >>> x.is_leaf, (2 * x).is_leaf, (2 * x).detach().is_leaf
            (True, False, True)
        """
        return is_leaf(self)

    @property
    def grad_fn(self) -> object | None:
        """An opaque record of the operation that made this tensor, or None for a leaf."""
        edge = edge_of(self)
        return None if edge is None or self.is_leaf else edge[0]

    @property
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order.

        For a batch of matrices, use `mT`.

        Example:
            >>> x = lucid.ones(2, 3, 4)
            >>> x.T.shape, x.mT.shape
            ((4, 3, 2), (2, 4, 3))
        """
        return shape_ops.permute(self, range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return shape_ops.transpose(self, -2, -1) if self.shape else self.T

    @property
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
        return self.t().conj()

    @property
    def mH(self) -> Tensor:
        """The conjugate transpose of the last two dimensions."""
        return self.mT.conj()

    @property
    def real(self) -> Tensor:
        """A view of the real part, or a real tensor itself. Assigning writes to that part."""
        return shape_ops.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        shape_ops.real(self)[...] = value

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary part of a complex tensor. Assigning writes to that part."""
        return shape_ops.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        shape_ops.imag(self)[...] = value

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether this tensor is on `"cpu"`."""
        return self.device is CPU

    @property
    def is_mps(self) -> builtins.bool:
        """Whether this tensor is on `"metal"`."""
        return is_metal(self.device)

    @property
    def is_meta(self) -> builtins.bool:
        """Whether this tensor is on `"meta"`, where it has a shape and a dtype but no values."""
        return self.device is META

    is_cuda = is_sparse = False

    @property
    def itemsize(self) -> builtins.int:
        """The bytes that one element occupies."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that all the elements occupy."""
        return self.numel() * self.itemsize

    @property
    def gather(self) -> NoReturn:
        """Absent on purpose: use `take_along_dim` for PyTorch's meaning, or `lucid.gather`."""
        raise MissingAttribute(
            "Tensor has no gather method, because PyTorch's means something else than Lucid's: "
            "use x.take_along_dim(index, dim) for PyTorch's, or lucid.gather(x, dim, index) to "
            "pick whole slices"
        )

    def eval(self) -> Self:
        """Compute now what is pending behind this tensor, and return it.

        Reading does this by itself, so it is needed only to choose when the work happens, as for
        timing. `lucid.eval` takes several tensors.
        """
        evaluation.eval(self)
        return self

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """Keep this tensor's elements where `condition` is true, and take `other` elsewhere.

        Args:
            condition: A bool tensor.
            other: A tensor or a number. All three broadcast together.

        Example:
            >>> x = lucid.tensor([-1, 2])
            >>> x.where(x > 0, 0)
            tensor([0, 2])
        """
        return fill_where.where(condition, self, other)

    def __repr__(self) -> str:
        return printing.format_tensor(self)

    def __format__(self, format_spec: str) -> str:
        return format(repr(self) if self.shape or self.is_meta else self.item(), format_spec)

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise InvalidType("a 0-d tensor has no length and cannot be iterated; use .item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (split_ops.select(self, 0, position) for position in range(len(self)))

    def __contains__(self, element: Operand) -> builtins.bool:
        return builtins.bool(comparison.eq(self, element).sum())

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> builtins.int:
        if self.dtype._differentiable or self.numel() != 1:
            raise InvalidType(f"only one integer can be an index, got {describe(self)}")
        return builtins.int(self.item())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        return np.array(conversion.numpy(self), dtype, copy=copy)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return importlib.import_module("lucid.array_api._inspection").namespace(api_version)

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """Return this tensor on a device: `to` under the Array API standard's name."""
        return conversion.to(self, device=device)

    __array_function__ = interchange.numpy_function
    __dlpack__ = interchange.dlpack_capsule
    __dlpack_device__ = interchange.dlpack_device

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce(self)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        return pickling.deep_copy(self, memo)

    def __hash__(self) -> builtins.int:
        return id(self)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return _equal(self, other)

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return _unequal(self, other)

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __lt__ = operator(comparison.lt)
    __le__ = operator(comparison.le)
    __gt__ = operator(comparison.gt)
    __ge__ = operator(comparison.ge)
    __neg__ = arithmetic.neg
    __pos__ = arithmetic.positive
    __abs__ = signs.abs
    __invert__ = logic.bitwise_not
    __add__ = operator(arithmetic.add)
    __radd__ = reflected(arithmetic.add)
    __iadd__ = augmented(arithmetic.add)
    __sub__ = operator(arithmetic.sub)
    __rsub__ = reflected(arithmetic.sub)
    __isub__ = augmented(arithmetic.sub)
    __mul__ = operator(arithmetic.mul)
    __rmul__ = reflected(arithmetic.mul)
    __imul__ = augmented(arithmetic.mul)
    __truediv__ = operator(arithmetic.div)
    __rtruediv__ = reflected(arithmetic.div)
    __itruediv__ = augmented(arithmetic.div)
    __floordiv__ = operator(division.floor_divide)
    __rfloordiv__ = reflected(division.floor_divide)
    __ifloordiv__ = augmented(division.floor_divide)
    __mod__ = operator(division.remainder)
    __rmod__ = reflected(division.remainder)
    __imod__ = augmented(division.remainder)
    __pow__ = operator(powers.pow)
    __rpow__ = reflected(powers.pow)
    __ipow__ = augmented(powers.pow)
    __matmul__ = operator(matmul_ops.matmul)
    __rmatmul__ = reflected(matmul_ops.matmul)
    __and__ = operator(logic.bitwise_and)
    __rand__ = reflected(logic.bitwise_and)
    __iand__ = augmented(logic.bitwise_and)
    __or__ = operator(logic.bitwise_or)
    __ror__ = reflected(logic.bitwise_or)
    __ior__ = augmented(logic.bitwise_or)
    __xor__ = operator(logic.bitwise_xor)
    __rxor__ = reflected(logic.bitwise_xor)
    __ixor__ = augmented(logic.bitwise_xor)
    __lshift__ = operator(logic.bitwise_left_shift)
    __rlshift__ = reflected(logic.bitwise_left_shift)
    __ilshift__ = augmented(logic.bitwise_left_shift)
    __rshift__ = operator(logic.bitwise_right_shift)
    __rrshift__ = reflected(logic.bitwise_right_shift)
    __irshift__ = augmented(logic.bitwise_right_shift)

    bool = caster("bool", dtypes.bool_)
    byte = caster("byte", dtypes.uint8)
    char = caster("char", dtypes.int8)
    short = caster("short", dtypes.int16)
    int = caster("int", dtypes.int32)
    long = caster("long", dtypes.int64)
    half = caster("half", dtypes.float16)
    bfloat16 = caster("bfloat16", dtypes.bfloat16)
    float = caster("float", dtypes.float32)
    double = caster("double", dtypes.float64)
    cfloat = caster("cfloat", dtypes.complex64)

    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    sub = arithmetic.sub
    sub_ = in_place(arithmetic.sub)
    mul = arithmetic.mul
    mul_ = in_place(arithmetic.mul)
    div = arithmetic.div
    div_ = in_place(arithmetic.div)
    true_divide = arithmetic.true_divide
    true_divide_ = in_place(arithmetic.true_divide)
    neg = arithmetic.neg
    neg_ = in_place(arithmetic.neg)
    positive = arithmetic.positive
    addcmul = arithmetic.addcmul
    addcmul_ = in_place(arithmetic.addcmul)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = in_place(arithmetic.addcdiv)
    lerp = arithmetic.lerp
    lerp_ = in_place(arithmetic.lerp)
    subtract = arithmetic.subtract
    subtract_ = in_place(arithmetic.subtract)
    multiply = arithmetic.multiply
    multiply_ = in_place(arithmetic.multiply)
    divide = arithmetic.divide
    divide_ = in_place(arithmetic.divide)
    negative = arithmetic.negative
    negative_ = in_place(arithmetic.negative)

    copy_ = fill_where.copy_
    fill_ = fill_where.fill_
    zero_ = fill_where.zero_
    fill_diagonal_ = fill_where.fill_diagonal_
    masked_fill = fill_where.masked_fill
    masked_fill_ = in_place(fill_where.masked_fill)

    requires_grad_ = gradients.requires_grad_
    detach = gradients.detach
    detach_ = gradients.detach_
    retain_grad = gradients.retain_grad
    register_hook = gradients.register_hook
    register_post_accumulate_grad_hook = gradients.register_post_accumulate_grad_hook
    backward = gradients.backward

    maximum = clamping.maximum
    minimum = clamping.minimum
    fmax = clamping.fmax
    fmin = clamping.fmin
    clamp = clamping.clamp
    clamp_ = in_place(clamping.clamp)
    clamp_min = clamping.clamp_min
    clamp_min_ = in_place(clamping.clamp_min)
    clamp_max = clamping.clamp_max
    clamp_max_ = in_place(clamping.clamp_max)
    relu = clamping.relu
    relu_ = in_place(clamping.relu)
    nan_to_num = clamping.nan_to_num
    nan_to_num_ = in_place(clamping.nan_to_num)
    clip = clamping.clip
    clip_ = in_place(clamping.clip)

    eq = comparison.eq
    eq_ = in_place(comparison.eq)
    ne = comparison.ne
    ne_ = in_place(comparison.ne)
    lt = comparison.lt
    lt_ = in_place(comparison.lt)
    le = comparison.le
    le_ = in_place(comparison.le)
    gt = comparison.gt
    gt_ = in_place(comparison.gt)
    ge = comparison.ge
    ge_ = in_place(comparison.ge)
    equal = comparison.equal
    isclose = comparison.isclose
    allclose = comparison.allclose
    isnan = comparison.isnan
    isinf = comparison.isinf
    isfinite = comparison.isfinite
    isposinf = comparison.isposinf
    isneginf = comparison.isneginf
    isreal = comparison.isreal
    not_equal = comparison.not_equal
    not_equal_ = in_place(comparison.not_equal)
    less = comparison.less
    less_ = in_place(comparison.less)
    less_equal = comparison.less_equal
    less_equal_ = in_place(comparison.less_equal)
    greater = comparison.greater
    greater_ = in_place(comparison.greater)
    greater_equal = comparison.greater_equal
    greater_equal_ = in_place(comparison.greater_equal)

    angle = complex_numbers.angle
    conj = complex_numbers.conj
    resolve_conj = complex_numbers.resolve_conj
    conj_physical = complex_numbers.conj_physical
    conj_physical_ = in_place(complex_numbers.conj_physical)

    inner = einsum.inner

    to = conversion.to
    type = conversion.type
    type_as = conversion.type_as
    cpu = conversion.cpu
    clone = conversion.clone
    defer = deferring.defer
    item = conversion.item
    tolist = conversion.tolist
    numpy = conversion.numpy
    is_floating_point = conversion.is_floating_point
    is_complex = conversion.is_complex

    unique = counting.unique
    unique_consecutive = counting.unique_consecutive
    bincount = counting.bincount
    histc = counting.histc

    new_tensor = creation.new_tensor
    new_full = creation.new_full
    new_zeros = creation.new_zeros
    new_ones = creation.new_ones
    new_empty = creation.new_empty

    cumsum = cumulative.cumsum
    cumsum_ = in_place(cumulative.cumsum)
    cumprod = cumulative.cumprod
    cumprod_ = in_place(cumulative.cumprod)
    logcumsumexp = cumulative.logcumsumexp
    cummax = cumulative.cummax
    cummin = cumulative.cummin
    diff = cumulative.diff

    floor_divide = division.floor_divide
    floor_divide_ = in_place(division.floor_divide)
    remainder = division.remainder
    remainder_ = in_place(division.remainder)
    fmod = division.fmod
    fmod_ = in_place(division.fmod)

    exp = exponential.exp
    exp_ = in_place(exponential.exp)
    exp2 = exponential.exp2
    exp2_ = in_place(exponential.exp2)
    expm1 = exponential.expm1
    expm1_ = in_place(exponential.expm1)
    log = exponential.log
    log_ = in_place(exponential.log)
    log2 = exponential.log2
    log2_ = in_place(exponential.log2)
    log10 = exponential.log10
    log10_ = in_place(exponential.log10)
    log1p = exponential.log1p
    log1p_ = in_place(exponential.log1p)
    sigmoid = exponential.sigmoid
    sigmoid_ = in_place(exponential.sigmoid)
    logit = exponential.logit
    logit_ = in_place(exponential.logit)
    logaddexp = exponential.logaddexp
    logaddexp2 = exponential.logaddexp2
    xlogy = exponential.xlogy
    xlogy_ = in_place(exponential.xlogy)

    amax = extrema.amax
    amin = extrema.amin
    aminmax = extrema.aminmax
    argmax = extrema.argmax
    argmin = extrema.argmin
    max = extrema.max
    min = extrema.min

    index_select = gather_ops.index_select
    take = gather_ops.take
    take_along_dim = gather_ops.take_along_dim

    to_mlx = interchange.to_mlx

    logical_not = logic.logical_not
    logical_not_ = in_place(logic.logical_not)
    logical_and = logic.logical_and
    logical_and_ = in_place(logic.logical_and)
    logical_or = logic.logical_or
    logical_or_ = in_place(logic.logical_or)
    logical_xor = logic.logical_xor
    logical_xor_ = in_place(logic.logical_xor)
    bitwise_not = logic.bitwise_not
    bitwise_not_ = in_place(logic.bitwise_not)
    bitwise_and = logic.bitwise_and
    bitwise_and_ = in_place(logic.bitwise_and)
    bitwise_or = logic.bitwise_or
    bitwise_or_ = in_place(logic.bitwise_or)
    bitwise_xor = logic.bitwise_xor
    bitwise_xor_ = in_place(logic.bitwise_xor)
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_left_shift_ = in_place(logic.bitwise_left_shift)
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_right_shift_ = in_place(logic.bitwise_right_shift)

    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagflat = diagonals.diagflat
    tril = diagonals.tril
    tril_ = in_place(diagonals.tril)
    triu = diagonals.triu
    triu_ = in_place(diagonals.triu)

    det = top_level.det
    slogdet = top_level.slogdet
    logdet = top_level.logdet
    inverse = top_level.inverse
    pinverse = top_level.pinverse
    cholesky = top_level.cholesky
    cholesky_solve = top_level.cholesky_solve
    matrix_power = top_level.matrix_power
    cross = top_level.cross
    qr = top_level.qr
    svd = top_level.svd
    norm = top_level.norm
    dist = top_level.dist

    var = moments.var
    std = moments.std
    cov = moments.cov
    corrcoef = moments.corrcoef

    softmax = softmax_ops.softmax
    log_softmax = softmax_ops.log_softmax
    logsumexp = softmax_ops.logsumexp

    pow = powers.pow
    pow_ = in_place(powers.pow)
    square = powers.square
    square_ = in_place(powers.square)
    sqrt = powers.sqrt
    sqrt_ = in_place(powers.sqrt)
    rsqrt = powers.rsqrt
    rsqrt_ = in_place(powers.rsqrt)
    reciprocal = powers.reciprocal
    reciprocal_ = in_place(powers.reciprocal)
    hypot = powers.hypot
    hypot_ = in_place(powers.hypot)

    matmul = matmul_ops.matmul
    mm = matmul_ops.mm
    bmm = matmul_ops.bmm
    mv = matmul_ops.mv
    dot = matmul_ops.dot
    vdot = matmul_ops.vdot
    outer = matmul_ops.outer
    kron = matmul_ops.kron
    trace = matmul_ops.trace
    addmm = matmul_ops.addmm
    addmm_ = in_place(matmul_ops.addmm)
    addmv = matmul_ops.addmv
    addmv_ = in_place(matmul_ops.addmv)
    baddbmm = matmul_ops.baddbmm
    baddbmm_ = in_place(matmul_ops.baddbmm)

    median = quantiles.median
    nanmedian = quantiles.nanmedian
    quantile = quantiles.quantile
    nanquantile = quantiles.nanquantile

    normal_ = random.normal_
    uniform_ = random.uniform_
    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_
    exponential_ = random.exponential_
    random_ = random.random_
    multinomial = random.multinomial

    sum = sums.sum
    nansum = sums.nansum
    mean = sums.mean
    nanmean = sums.nanmean
    prod = sums.prod
    all = sums.all
    any = sums.any
    count_nonzero = sums.count_nonzero

    flip = flip_roll.flip
    fliplr = flip_roll.fliplr
    flipud = flip_roll.flipud
    roll = flip_roll.roll
    rot90 = flip_roll.rot90

    repeat = repeat_ops.repeat
    tile = repeat_ops.tile
    repeat_interleave = repeat_ops.repeat_interleave

    floor = rounding.floor
    floor_ = in_place(rounding.floor)
    ceil = rounding.ceil
    ceil_ = in_place(rounding.ceil)
    trunc = rounding.trunc
    trunc_ = in_place(rounding.trunc)
    round = rounding.round
    round_ = in_place(rounding.round)
    frac = rounding.frac
    frac_ = in_place(rounding.frac)
    fix = rounding.fix
    fix_ = in_place(rounding.fix)

    scatter = scatter_ops.scatter
    scatter_ = in_place(scatter_ops.scatter)
    scatter_add = scatter_ops.scatter_add
    scatter_add_ = in_place(scatter_ops.scatter_add)
    scatter_reduce = scatter_ops.scatter_reduce
    scatter_reduce_ = in_place(scatter_ops.scatter_reduce)
    index_add = scatter_ops.index_add
    index_add_ = in_place(scatter_ops.index_add)
    index_copy = scatter_ops.index_copy
    index_copy_ = in_place(scatter_ops.index_copy)
    index_fill = scatter_ops.index_fill
    index_fill_ = in_place(scatter_ops.index_fill)
    index_put = scatter_ops.index_put
    index_put_ = scatter_ops.index_put_
    masked_select = scatter_ops.masked_select
    masked_scatter = scatter_ops.masked_scatter
    masked_scatter_ = in_place(scatter_ops.masked_scatter)

    nonzero = searching.nonzero
    argwhere = searching.argwhere

    size = shape_ops.size
    dim = shape_ops.dim
    ndimension = shape_ops.ndimension
    stride = shape_ops.stride
    numel = shape_ops.numel
    nelement = shape_ops.nelement
    element_size = shape_ops.element_size
    is_contiguous = shape_ops.is_contiguous
    contiguous = shape_ops.contiguous
    reshape = shape_ops.reshape
    view = shape_ops.view
    view_as = shape_ops.view_as
    reshape_as = shape_ops.reshape_as
    flatten = shape_ops.flatten
    unflatten = shape_ops.unflatten
    ravel = shape_ops.ravel
    squeeze = shape_ops.squeeze
    unsqueeze = shape_ops.unsqueeze
    permute = shape_ops.permute
    transpose = shape_ops.transpose
    swapdims = shape_ops.swapdims
    swapaxes = shape_ops.swapaxes
    t = shape_ops.t
    movedim = shape_ops.movedim
    moveaxis = shape_ops.moveaxis
    expand = shape_ops.expand
    expand_as = shape_ops.expand_as
    broadcast_to = shape_ops.broadcast_to
    diagonal = shape_ops.diagonal
    unfold = shape_ops.unfold

    as_strided = storage_views.as_strided
    storage_offset = storage_views.storage_offset

    stft = short_time.stft
    istft = short_time.istft

    squeeze_ = views_in_place.squeeze_
    unsqueeze_ = views_in_place.unsqueeze_
    transpose_ = views_in_place.transpose_
    t_ = views_in_place.t_

    abs = signs.abs
    abs_ = in_place(signs.abs)
    sign = signs.sign
    sign_ = in_place(signs.sign)
    sgn = signs.sgn
    sgn_ = in_place(signs.sgn)
    signbit = signs.signbit
    copysign = signs.copysign
    copysign_ = in_place(signs.copysign)
    heaviside = signs.heaviside
    heaviside_ = in_place(signs.heaviside)
    nextafter = signs.nextafter
    nextafter_ = in_place(signs.nextafter)
    absolute = signs.absolute
    absolute_ = in_place(signs.absolute)

    argsort = sorting.argsort
    sort = sorting.sort
    msort = sorting.msort
    topk = sorting.topk
    kthvalue = sorting.kthvalue
    mode = sorting.mode

    erf = special.erf
    erf_ = in_place(special.erf)
    erfc = special.erfc
    erfc_ = in_place(special.erfc)
    erfinv = special.erfinv
    erfinv_ = in_place(special.erfinv)
    lgamma = special.lgamma
    lgamma_ = in_place(special.lgamma)
    digamma = digamma_bessel.digamma
    digamma_ = in_place(digamma_bessel.digamma)
    i0 = digamma_bessel.i0
    i0_ = in_place(digamma_bessel.i0)
    ldexp = exponents.ldexp
    ldexp_ = in_place(exponents.ldexp)

    tensor_split = split_ops.tensor_split
    split = split_ops.split
    split_with_sizes = sized_split.split_with_sizes
    chunk = split_ops.chunk
    hsplit = split_ops.hsplit
    vsplit = split_ops.vsplit
    dsplit = split_ops.dsplit
    unbind = split_ops.unbind
    narrow = split_ops.narrow
    select = split_ops.select

    sin = trigonometry.sin
    sin_ = in_place(trigonometry.sin)
    cos = trigonometry.cos
    cos_ = in_place(trigonometry.cos)
    tan = trigonometry.tan
    tan_ = in_place(trigonometry.tan)
    asin = trigonometry.asin
    asin_ = in_place(trigonometry.asin)
    acos = trigonometry.acos
    acos_ = in_place(trigonometry.acos)
    atan = trigonometry.atan
    atan_ = in_place(trigonometry.atan)
    atan2 = trigonometry.atan2
    atan2_ = in_place(trigonometry.atan2)
    sinh = trigonometry.sinh
    sinh_ = in_place(trigonometry.sinh)
    cosh = trigonometry.cosh
    cosh_ = in_place(trigonometry.cosh)
    tanh = trigonometry.tanh
    tanh_ = in_place(trigonometry.tanh)
    asinh = trigonometry.asinh
    asinh_ = in_place(trigonometry.asinh)
    acosh = trigonometry.acosh
    acosh_ = in_place(trigonometry.acosh)
    atanh = trigonometry.atanh
    atanh_ = in_place(trigonometry.atanh)
    sinc = trigonometry.sinc
    sinc_ = in_place(trigonometry.sinc)
    deg2rad = trigonometry.deg2rad
    deg2rad_ = in_place(trigonometry.deg2rad)
    rad2deg = trigonometry.rad2deg
    rad2deg_ = in_place(trigonometry.rad2deg)
    arcsin = trigonometry.arcsin
    arcsin_ = in_place(trigonometry.arcsin)
    arccos = trigonometry.arccos
    arccos_ = in_place(trigonometry.arccos)
    arctan = trigonometry.arctan
    arctan_ = in_place(trigonometry.arctan)
    arctan2 = trigonometry.arctan2
    arctan2_ = in_place(trigonometry.arctan2)
    arcsinh = trigonometry.arcsinh
    arcsinh_ = in_place(trigonometry.arcsinh)
    arccosh = trigonometry.arccosh
    arccosh_ = in_place(trigonometry.arccosh)
    arctanh = trigonometry.arctanh
    arctanh_ = in_place(trigonometry.arctanh)
