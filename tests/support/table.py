"""One line per op call: compares values, dtypes, gradients and errors with PyTorch's.

A `Case` names an op and its arguments, with `T(...)` or `Data(...)` wherever a tensor goes. It runs
for each of its dtypes, as a function, a method and in place, and again on non-contiguous, empty
and 0-d input. Wherever PyTorch raises, Lucid must raise too. Where PyTorch cannot give a
gradient to compare with, the case must say so with `peer_gap`.
"""

import copy
import functools
import importlib.util
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import lucid
from tests.support.peers import peer

HALVES = ("float16", "bfloat16")
WIDE_FLOATS = ("float32", "float64")
FLOATS = (*WIDE_FLOATS, *HALVES)
INTEGERS = ("int64", "int8", "uint8")
REALS = (*FLOATS, *INTEGERS, "bool")
EVERY = (*REALS, "complex64")

TOLERANCE = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-10,
}
VARIANTS = ("strided", "empty first", "empty last", "0-d")
REFUSED, WITH_GAP, COMPARED = "refused", "compared up to a gap", "compared"  # how a run ends


class T:
    """A random tensor of the case's dtype, or of its own `dtype`, with values in [low, high)."""

    def __init__(self, *shape, low=-3, high=3, dtype=None):
        self.shape, self.low, self.high, self.dtype = shape, low, high, dtype

    def __repr__(self):
        return f"T{list(self.shape)}{self.dtype or ''}"

    def values(self, dtype, variant, rng):
        shape = self.shape
        if shape:
            changed = {"empty first": (0, *shape[1:]), "empty last": (*shape[:-1], 0), "0-d": ()}
            shape = changed.get(variant, shape)
        if dtype == "bool":
            return np.asarray(rng.random(shape) < 0.5)
        if "int" in dtype:
            low = int(np.ceil(max(self.low, 0) if dtype.startswith("u") else self.low))
            return np.asarray(rng.integers(low, max(np.ceil(self.high), low + 1), shape))
        real, imag = rng.uniform(self.low, self.high, (2, *shape))
        return np.asarray(real + 1j * imag if dtype == "complex64" else real)


class Data:
    """A tensor with given values, in the case's dtype or its own `dtype`."""

    def __init__(self, values, dtype=None):
        self.data, self.dtype = np.asarray(values), dtype

    def __repr__(self):
        return f"Data{list(self.data.shape)}{self.dtype or ''}"

    def values(self, dtype, variant, rng):
        return self.data.astype(dtype) if "int" in dtype or dtype == "bool" else self.data


def Index(values):
    """An int64 tensor with given values."""
    return Data(values, "int64")


@dataclass(frozen=True, repr=False)
class DType:
    """A dtype argument, such as `DType("float32")`."""

    name: str

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Options:
    dtypes: tuple = EVERY
    grad: int = 2  # the highest order of derivative to compare
    tolerance: float = 1  # a multiple of TOLERANCE
    variants: tuple = VARIANTS
    lenient: bool = False  # Lucid may answer where PyTorch raises
    call: object = None  # call(xp, *args, **kwargs), for a result that needs preparing
    peer_gap: str | None = None  # part of the error with which PyTorch fails to differentiate


class Case:
    """A call that must give what PyTorch gives. `op` may be dotted, a method or a property."""

    def __init__(self, op, /, *args, **kwargs):
        self.op, self.args, self.kwargs, self.options = op, args, kwargs, Options()

    def __repr__(self):
        keywords = [f"{name}={value!r}" for name, value in self.kwargs.items()]
        return f"{self.op}({','.join([*map(repr, self.args), *keywords])})".replace(" ", "")

    def using(self, **options):
        """Return this case with other `Options`."""
        changed = copy.copy(self)
        changed.options = replace(self.options, **options)
        return changed

    def check(self, device):
        torch = peer("torch")
        names = [name for name in self.options.dtypes if name != "float64" or device == "cpu"]
        if not names:
            with pytest.raises(lucid.InvalidType, match="float64"):
                self._run(lucid, "float64", "plain", "function")
            return
        runs = [(name, "plain", "function") for name in names]
        runs += [(names[0], variant, "function") for variant in self.options.variants]
        runs += [(names[0], "strided", form) for form in self._other_forms(torch)]
        outcomes = set()
        for run in runs:
            try:
                outcomes.add(self._compare(torch, *run))
            except Exception as error:
                error.add_note(f"in {self!r} with {run}")
                raise
        assert outcomes != {REFUSED}, "PyTorch rejects every form of this case; use Fails"
        assert WITH_GAP in outcomes or not self.options.peer_gap, "PyTorch has no such gap"

    def _other_forms(self, torch):
        if self.options.call or not self.args or not isinstance(self.args[0], T | Data):
            return []
        forms = {"method": self.op, "in place": f"{self.op}_"}
        found = [form for form, name in forms.items() if hasattr(torch.Tensor, name)]
        return [form for form in found if form == "method" or self.op not in CHANGES_SHAPE]

    def _compare(self, torch, dtype, variant, form):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                want, torch_leaves = self._run(torch, dtype, variant, form)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            unimplemented = isinstance(error, NotImplementedError) or "not implemented" in str(
                error
            )
            try:
                got, _ = self._run(lucid, dtype, variant, form)
                lucid.eval([each for each in flat(got) if isinstance(each, lucid.Tensor)])
            except lucid.LucidError:
                return REFUSED
            assert unimplemented or self.options.lenient, f"PyTorch raises {error!r}"
            return REFUSED
        if "complex128" in str([getattr(each, "dtype", None) for each in flat(want)]):
            with pytest.raises(lucid.LucidError, match="complex"):
                self._run(lucid, dtype, variant, form)
            return REFUSED
        got, leaves = self._run(lucid, dtype, variant, form)
        assert getattr(got, "_fields", ()) == getattr(want, "__match_args__", ()), "named fields"
        tolerance = TOLERANCE.get(dtype, 0) * self.options.tolerance
        assert_matches(got, want, tolerance, self.options.tolerance)
        if form == "in place" and self.op in NO_DERIVATIVE_IN_PLACE:
            want, torch_leaves = self._run(torch, dtype, variant, "method")
        for order in range(self.options.grad if dtype not in HALVES else min(self.options.grad, 1)):
            chosen = [i for i, y in enumerate(flat(want)) if getattr(y, "requires_grad", False)]
            try:
                want = _gradients(torch, [flat(want)[i] for i in chosen], torch_leaves)
            except RuntimeError as error:
                if not self.options.peer_gap or self.options.peer_gap not in str(error):
                    raise
                return WITH_GAP
            got = _gradients(lucid, [flat(got)[i] for i in chosen], leaves)
            assert_matches(got, want, tolerance * 4 ** (order + 1), what=f"gradient {order + 1}")
        return COMPARED

    def tensors(self, xp, dtype, seed):
        """Return plain tensors for the case's `T` and `Data` arguments, in order."""
        rng = np.random.default_rng(seed)
        specs = flat([self.args, list(self.kwargs.values())])
        return [
            _tensor(xp, spec.values(spec.dtype or dtype, "plain", rng), spec.dtype or dtype)
            for spec in specs
            if isinstance(spec, T | Data)
        ]

    def _run(self, xp, dtype, variant, form):
        rng, leaves, tensors = np.random.default_rng(0), [], []
        for spec in flat([self.args, list(self.kwargs.values())]):
            if isinstance(spec, T | Data):
                name = spec.dtype or dtype
                data = spec.values(name, variant, rng)
                strided = variant == "strided" and data.ndim
                leaf = _tensor(xp, np.repeat(data.T, 2, axis=0) if strided else data, name)
                if self.options.grad and name in (*FLOATS, "complex64"):
                    leaves.append(leaf.requires_grad_())
                made = leaf.clone() if form == "in place" else leaf
                tensors.append(made[1::2].permute(*reversed(range(data.ndim))) if strided else made)
        return self.call_with(xp, tensors, form), leaves

    def call_with(self, xp, tensors, form="function"):
        """Call the op with these tensors in place of the `T` and `Data` arguments."""
        return self.call_on(xp, *self.arguments(xp, tensors), form)

    def arguments(self, xp, tensors):
        """Return the `args` and `kwargs` of the call with these tensors. Each list is a new one."""
        build = functools.partial(_built, xp, iter(tensors))
        return build(self.args), {name: build(value) for name, value in self.kwargs.items()}

    def call_on(self, xp, args, kwargs, form="function"):
        """Call the op with what `arguments` gave."""
        return self.callee(xp, form)(*args, **kwargs)

    def callee(self, xp, form="function"):
        """Return the op as a function of the case's arguments."""
        name, call = self.op, self.options.call

        def in_place(target, /, *args, **kwargs):
            assert getattr(target, f"{name}_")(*args, **kwargs) is target
            return target

        def method(target, /, *args, **kwargs):
            member = getattr(target, name)
            return member(*args, **kwargs) if callable(member) else member

        if call:
            return lambda *args, **kwargs: call(xp, *args, **kwargs)
        # Which names are functions is PyTorch's decision, so a missing one cannot hide as a method.
        if form == "function" and _is_function(name):
            return functools.reduce(getattr, name.split("."), xp)
        return in_place if form == "in place" else method


CHANGES_SHAPE = {"t", "squeeze", "unsqueeze", "transpose", "swapaxes", "swapdims", "detach"}
# In PyTorch, so the gradient to compare with is that of the plain method.
NO_DERIVATIVE_IN_PLACE = {"acosh", "arccosh", "asinh", "arcsinh", "atanh", "arctanh"}


class Fails(Case):
    """A call that must raise a `LucidError` that is also `error`, naming the op and `match`."""

    def __init__(self, op, /, *args, error=ValueError, match=None, **kwargs):
        super().__init__(op, *args, **kwargs)
        self.error, self.match = error, match
        self.options = Options(dtypes=("float32",), grad=0)

    def check(self, device):
        for dtype in self.options.dtypes:
            with pytest.raises(self.error, match=self.match) as caught:
                self._run(lucid, dtype, "plain", "function")
            assert isinstance(caught.value, lucid.LucidError)
            assert caught.value.op, "the message does not name an op"


def table_test(cases):
    """Return the test of a module's `CASES`."""

    @pytest.mark.parametrize("case", cases, ids=repr)
    def test(case, device):
        case.check(device)

    return test


def assert_matches(got, want, tolerance, factor=1, what="result"):
    """Compare Lucid's results with PyTorch's, which may be nested or plain Python values."""
    got, want = flat(got), flat(want)
    assert len(got) == len(want), f"{what}: {len(got)} values, expected {len(want)}"
    for mine, theirs in zip(got, want, strict=True):
        if not hasattr(theirs, "detach"):
            assert str(mine).replace("lucid.", "torch.") == str(theirs), f"{what}: {mine!r}"
            continue
        name = str(theirs.dtype).removeprefix("torch.")
        assert (mine.shape, mine.dtype.name) == (tuple(theirs.shape), name), what
        if name == "bfloat16":
            mine, theirs = mine.float(), theirs.float()
        actual, expected = mine.numpy(), theirs.numpy(force=True)
        if are_identical(actual, expected):
            continue
        if name in TOLERANCE:
            limit = max(tolerance, TOLERANCE[name] * factor)
            np.testing.assert_allclose(actual, expected, rtol=limit, atol=limit, err_msg=what)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=what)


def are_identical(one, other):
    """Tell whether two arrays have the same bits, in far less time than `np.testing` takes."""
    return (one.shape, one.dtype, one.tobytes()) == (other.shape, other.dtype, other.tobytes())


def every_case():
    """Return the `CASES` of all the test modules."""
    root = Path(__file__).parents[2]
    paths = sorted(
        path for path in root.glob("tests/**/test_*.py") if "table_test(" in path.read_text()
    )
    names = [".".join(path.relative_to(root).with_suffix("").parts) for path in paths]
    return [case for name in names for case in importlib.import_module(name).CASES]


def _built(xp, tensors, spec):
    if isinstance(spec, list | tuple):
        return type(spec)(_built(xp, tensors, each) for each in spec)
    if isinstance(spec, DType):
        return getattr(xp, spec.name)
    return next(tensors) if isinstance(spec, T | Data) else spec


def _tensor(xp, data, name):
    return xp.tensor(
        data.astype(np.float32) if name in HALVES else data.copy(), dtype=getattr(xp, name)
    )


@functools.cache
def _is_function(name):
    owner = peer("torch") if "." not in name and _has_torch() else lucid
    found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), owner)
    return "." in name or callable(found) or not hasattr(lucid.Tensor, name)


@functools.cache
def _has_torch():
    return importlib.util.find_spec("torch") is not None


def _gradients(xp, outputs, leaves):
    if not outputs:
        return []
    rng, weights = np.random.default_rng(1), []
    for output in outputs:
        real, imag = rng.uniform(-1, 1, (2, *output.shape)).astype(np.float32)
        data = np.asarray(real + 1j * imag if output.dtype.is_complex else real)
        weights.append(xp.tensor(data).to(output.device, output.dtype))
    pairs = [(y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]
    if not pairs:  # a derivative that is constant may well have no history
        return [xp.zeros_like(leaf) for leaf in leaves]
    outputs, weights = zip(*pairs, strict=True)
    return xp.autograd.grad(outputs, leaves, weights, create_graph=True, materialize_grads=True)


def flat(tree):
    """Return the leaves of nested lists and tuples."""
    return [x for item in tree for x in flat(item)] if isinstance(tree, list | tuple) else [tree]
