"""What the tests share that replay the op tables under a transform."""

import itertools

import numpy as np

import lucid
from lucid._core.dispatch.running import read
from tests.support.table import TOLERANCE, Data, Fails, T, are_identical, every_case, flat

# These are about a tensor's history or identity.
NOT_REPLAYED = {"backward", "retain_grad", "register_hook", "detach_", "requires_grad_", "tensor"}
ALWAYS_LOOK = {
    "allclose", "argwhere", "bincount", "item", "masked_select", "nonzero", "tolist",
    "unique", "unique_consecutive",
}  # fmt: skip
_TENSOR = "the next tensor"
CASES = [
    case
    for case in every_case()
    if not isinstance(case, Fails) and case.op not in NOT_REPLAYED and case.options.dtypes
]


def looks_at_values(case):
    """Tell whether a Python value or the shape of a result depends on the values of a tensor."""
    args, specs = case.args, tensor_specs(case)
    match case.op:
        case "__getitem__" | "__setitem__" | "index_put":
            keys = flat(args[1])
            has_mask = any(getattr(x, "dtype", None) == "bool" for x in keys)
            sets_a_number = case.op != "__getitem__" and len(args) == 3 and is_number(args[2])
            return has_mask and not (sets_a_number and len(specs) > 1)
        case "narrow" | "tensor_split":
            return len(specs) > 1
        case "equal":
            return shape_of(args[0]) == shape_of(args[1])
        case "tensordot":
            return len(specs) > 2
        case "where" | "nn.functional.one_hot":
            return len(args) == 1 and not case.kwargs
        case "repeat_interleave":
            return "output_size" not in case.kwargs and (len(specs) > 1 or len(args) == 1)
        case "linalg.lstsq":  # the rank decides whether a tall system has residuals
            rows, columns = shape_of(args[0])[-2:]
            return rows > columns and case.kwargs.get("driver", "gelsy") != "gelsy"
    return case.op in ALWAYS_LOOK


def shape_of(spec):
    return spec.shape if isinstance(spec, T) else spec.data.shape


def is_number(spec):
    return not isinstance(spec, T | Data | list) or (
        not isinstance(spec, list) and not shape_of(spec)
    )


def tensor_specs(case):
    return [x for x in flat([case.args, list(case.kwargs.values())]) if isinstance(x, T | Data)]


def first_of_each_kind(case):
    """Return the case's first dtype, and int64 and complex64, which have their own kernels."""
    first, *rest = case.options.dtypes
    return [first, *[name for name in rest if name in ("int64", "complex64")]]


def as_function(case, prepare=lambda x: x):
    """Return the case as a function of its tensors, with its gradients among the results.

    A transform follows each step of the function's Python, so all that can be is looked up before.
    """
    op, has_gradients = case.callee(lucid), bool(case.options.grad)
    args, kwargs = case.arguments(lucid, itertools.repeat(_TENSOR))

    @lucid.enable_grad()
    def function(*tensors):
        leaves = [
            x.detach().requires_grad_(has_gradients and x.dtype.is_floating_point) for x in tensors
        ]
        given = [prepare(x) for x in leaves]
        returned = flat(op(*_filled(args, given), **{k: _filled(kwargs[k], given) for k in kwargs}))
        results = [y for y in returned if isinstance(y, lucid.Tensor)]
        outputs = [y for y in results if y.requires_grad]
        wanted = [x for x in leaves if x.requires_grad]
        grads = []
        if outputs and wanted:
            weights = [y.detach() * 0.5 + 1 for y in outputs]
            grads = lucid.autograd.grad(outputs, wanted, weights, materialize_grads=True)
        return [y.detach() for y in (*results, *grads)]

    return function


def _filled(spec, tensors):
    if isinstance(spec, (list, tuple)):
        return type(spec)([_filled(each, tensors) for each in spec])
    return tensors.pop(0) if spec is _TENSOR else spec


def inside_a_larger_base(x):
    return lucid.stack([x, x], -1)[..., 1]


def assert_same(results, expected):
    lucid.eval([*results, *expected])  # at once, since each evaluation waits for another thread
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        limit = 20 * TOLERANCE.get(want.dtype.name, 0)
        got, want = ((x.float() if x.dtype is lucid.bfloat16 else x).numpy() for x in (got, want))
        if not are_identical(got, want):
            np.testing.assert_allclose(got * 1, want * 1, limit, limit)


def runs_backwards(tensor):
    """Tell whether the array that holds a tensor has a negative stride."""
    if tensor.dtype is lucid.bfloat16:
        return False  # NumPy cannot show it
    view = np.array(read(tensor.eval()).array, copy=False)
    return any(step < 0 and size > 1 for size, step in zip(view.shape, view.strides, strict=True))
