"""Autocast gives PyTorch's dtypes: on "cpu" from real tensors, on "metal" from fake "mps" ones."""

import contextlib
import inspect
import os
import threading
import warnings

import pytest

import lucid
from lucid import amp, nn
from lucid._core.base.autocast_rules import RULES
from lucid._core.dispatch.plans import planned
from lucid.nn import functional as F
from lucid.utils.checkpoint import checkpoint
from tests.support import replayed
from tests.support.peers import peer
from tests.support.table import assert_matches, flat

FACTORISATIONS = "cholesky cholesky_solve det eig eigh eigvals eigvalsh qr solve solve_triangular"
# Where Lucid may give float32 and PyTorch half precision, mostly as a by-product of a last step.
MORE_PRECISE = {
    "cpu": "affine_grid corrcoef cov det einsum l1_loss matrix_power mse_loss pinv",
    "metal": f"{FACTORISATIONS} svd svdvals binary_cross_entropy cross index_copy l1_loss "
    "matrix_power norm polar",
}
ONLY_IN_LUCID = "quantize dequantize quantized_matmul rope"
# Lucid has no complex32, a fake `index_add` checks no dtypes, and a gradient's norm has its dtype.
NOT_COMPARED = {
    "cpu": ONLY_IN_LUCID,
    "metal": f"{ONLY_IN_LUCID} complex mul div index_add clip_grad_norm_",
}


def dtypes_of(results):
    return [str(x.dtype).split(".")[1] for x in flat(results) if hasattr(x, "is_leaf")]


def in_dtypes(xp, tensors, first, others):
    names = iter([first, *[others] * len(tensors)])
    return [x.to(getattr(xp, next(names))) if x.dtype == xp.float32 else x for x in tensors]


def pytorch_dtypes(torch, case, mix, device):
    tensors, on_cpu = in_dtypes(torch, case.tensors(torch, "float32", 0), *mix), device == "cpu"
    mode = contextlib.nullcontext() if on_cpu else torch._subclasses.FakeTensorMode()
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception), mode:
        if not on_cpu:
            tensors = [torch.empty(x.shape, dtype=x.dtype, device="mps") for x in tensors]
        with torch.autocast("cpu" if on_cpu else "mps"):
            return dtypes_of(case.call_with(torch, tensors))
    return None


@pytest.mark.parametrize("device", ["cpu", "metal"])
def test_every_op_gives_pytorchs_dtypes(device):
    torch, half = peer("torch"), amp.get_autocast_dtype(device).name
    cases = [case for case in replayed.CASES if "float32" in case.options.dtypes]
    if "LUCID_TEST_EXAMPLES" not in os.environ:
        cases = [*{case.op: case for case in reversed(cases)}.values()]
        cases = [x for x in cases if x.op.split(".")[-1] in RULES[device]] + cases[::48]
    differences, compared = [], 0
    for case in cases:
        name = case.op.split(".")[-1]
        if name in NOT_COMPARED[device].split():
            continue
        mixes = [("float32", "float32"), (half, half), (half, "float32")]
        for mix in mixes[: 1 + len(replayed.tensor_specs(case))]:
            if (want := pytorch_dtypes(torch, case, mix, device)) is None:
                continue
            with lucid.device(device):
                tensors = in_dtypes(lucid, case.tensors(lucid, "float32", 0), *mix)
                with amp.autocast(device):
                    got = dtypes_of(case.call_with(lucid, tensors))
            compared += 1
            may_differ = name in MORE_PRECISE[device].split() and got[0] != half
            is_of_size_one = name == "einsum" and any(1 in x.shape for x in tensors)
            if got != want and not (may_differ or is_of_size_one):
                differences.append((case, mix, got, want))
    assert not differences and compared > 150


def test_every_rule_names_a_planned_op():
    entry = planned("", print, print).__code__
    labels = {"MultiheadAttention"} | {
        inspect.getclosurevars(member).nonlocals["name"]
        for owner in (lucid, lucid.linalg, lucid.fft, F)
        for member in vars(owner).values()
        if getattr(member, "__code__", None) is entry
    }
    assert {*RULES["cpu"], *RULES["metal"]} <= labels


def self_attention(layer, x):
    return layer(x, x, x, attn_mask=x.new_ones(3, 3).float().triu(1) * -2)


LAYERS = {
    "linear": (lambda nn: nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU()), None),
    "convolution": (lambda nn: nn.Sequential(nn.Conv1d(2, 4, 2), nn.BatchNorm1d(4)), None),
    "attention": (lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True), self_attention),
    "transformer": (lambda nn: nn.TransformerEncoderLayer(4, 2, 8, dropout=0), None),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_match_pytorch_forward_and_backward(name):
    torch, (make, call) = peer("torch"), LAYERS[name]
    ours, theirs = make(nn), make(torch.nn)
    theirs.load_state_dict({key: torch.tensor(x.numpy()) for key, x in ours.state_dict().items()})
    outcomes = []
    for xp, layer in ((lucid, ours), (torch, theirs)):
        x = xp.arange(24.0).view(3, 2, 4).sin()
        with xp.amp.autocast("cpu"):
            results = flat(call(layer, x) if call else layer(x))
        weights = xp.arange(results[0].numel()).view(results[0].shape).cos()
        (results[0] * weights).mean().backward()
        outcomes.append([results, [each.grad for each in layer.parameters()]])
    assert_matches(*outcomes, 0.05)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell])
def test_recurrent_layers_take_either_precision_and_their_own_state(kind, device):
    layer, x = kind(4, 4), lucid.randn(3, 4)

    def twice(second):
        first = layer(x)
        return flat(layer(second, first if "Cell" in kind.__name__ else first[1]))

    with amp.autocast(device, lucid.float16):
        results = twice(x.half())
    for got, want in zip(results, twice(x), strict=True):
        assert got.dtype is lucid.float16 and lucid.allclose(got.float(), want, atol=0.01)


def test_what_is_left_alone(device):
    x, out = lucid.full((2, 2), 1 + 2**-12), lucid.empty(2, 2)
    exact, half = (x @ x).tolist(), x.bfloat16()
    with amp.autocast(device, lucid.bfloat16):
        assert (x @ x).dtype is lucid.bfloat16 and (x @ x).tolist() != exact
        assert lucid.matmul(x, x, out=out).tolist() == exact
        assert half.exp_().dtype is lucid.bfloat16
        assert (x.long() @ x.long()).dtype is lucid.int64
        assert (x.cpu().double() @ x.cpu().double()).dtype is lucid.float64
        distances = lucid.cdist(x, -x)  # which has products inside
    assert distances.tolist() == lucid.cdist(x, -x).tolist()
    with amp.autocast("mps" if device == "cpu" else "cpu"):
        assert (x @ x).tolist() == exact


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.einsum("ij,ij->ij", x, x),
        lambda xp, x: xp.einsum("...j, ...j", [x, x]),
        lambda xp, x: xp.einsum(x, [0, 1], [1]),
        lambda xp, x: xp.einsum(x, [0, 1], x, [1, 2]),
        lambda xp, x: xp.tensordot(x, x),
        lambda xp, x: xp.tensordot(x, x, dims=([0], [1])),
        lambda xp, x: xp.linalg.matrix_power(x, n=1),
        lambda xp, x: xp.nn.functional.pad(x.bfloat16(), (1, 1), mode="reflect"),
    ],
)
def test_rules_that_depend_on_the_arguments(call):
    torch = peer("torch")
    with amp.autocast("cpu"), torch.autocast("cpu"):
        assert_matches(call(lucid, lucid.eye(2)), call(torch, torch.eye(2)), 0)


def test_a_quantised_product_casts_only_its_input(device):
    parts, x = lucid.quantize(lucid.randn(4, 64)), lucid.randn(2, 64)
    with amp.autocast(device, lucid.float16):
        got = lucid.quantized_matmul(x, *parts)
    assert got.dtype is lucid.float16 and lucid.equal(got, lucid.quantized_matmul(x.half(), *parts))


def test_nesting_threads_and_decorators(device):
    def state():
        product = lucid.ones(1, 1, device=device) @ lucid.ones(1, 1, device=device)
        return amp.is_autocast_enabled(device), amp.get_autocast_dtype(device), product.dtype

    default = lucid.bfloat16 if device == "cpu" else lucid.float16
    other = lucid.float16 if device == "cpu" else lucid.bfloat16
    off, seen = (False, default, lucid.float32), []
    with pytest.raises(KeyError), amp.autocast(device, other):
        assert amp.is_autocast_enabled()
        with amp.autocast(device, enabled=False):
            assert state() == (False, other, lucid.float32)
            assert amp.autocast(device)(state)() == (True, other, other)
        thread = threading.Thread(target=lambda: seen.append(state()))
        thread.start()
        thread.join()
        assert state() == (True, other, other)
        raise KeyError

    @amp.autocast(device)
    def states():
        yield state()

    assert [(each, state()) for each in states()] == [((True, default, default), off)]
    assert seen == [off]


@pytest.mark.parametrize("caches", [True, False])
def test_a_weight_that_is_written_or_first_used_without_grad_is_cast_anew(caches, device):
    w, x = lucid.ones(2, 2, requires_grad=True), lucid.ones(1, 2)
    with amp.autocast(device, cache_enabled=caches):
        with lucid.no_grad():
            x @ w
        first, second = x @ w, x @ w
        assert (first._edge[0].edges[1] == second._edge[0].edges[1]) == caches
        (first + second).sum().backward()
        (x @ w).sum().backward()
        with lucid.no_grad():
            w.mul_(3)
        assert (x @ w).tolist() == [[6, 6]]
    assert w.grad.dtype is lucid.float32 and w.grad.tolist() == [[3, 3], [3, 3]]


def test_backward_inside_a_block_keeps_the_dtypes_of_the_forward_pass(device):
    A = (lucid.eye(3) + lucid.rand(3, 3) / 3).requires_grad_()
    (want,) = lucid.autograd.grad(lucid.linalg.inv(A).sum(), A)
    with amp.autocast(device):
        assert lucid.equal(lucid.autograd.grad(lucid.linalg.inv(A).sum(), A)[0], want)


def test_compiled_mapped_and_checkpointed_calls_follow_the_setting(device, unfused, traces):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), lucid.randn(3, 4)

    def outcome(function, block):
        with block:
            y = function(x)
        grads = lucid.autograd.grad(y.float().sum(), list(model.parameters()))
        return y.dtype, y.tolist(), [each.tolist() for each in grads]

    def inside(x):
        with block:
            return model(x)

    outside, within = lucid.compile(model), lucid.compile(inside)
    applied = lucid.compile(lambda function, x: function(x))
    settings = [(lucid.float16, True), (lucid.bfloat16, True), (lucid.float16, False)]
    for block in [amp.autocast(device, *each) for each in settings] * 2:
        want, plainly = outcome(model, block), contextlib.nullcontext()
        assert outcome(outside, block) == outcome(within, plainly) == want
        assert outcome(lambda x: applied(block(model.forward), x), plainly) == want  # noqa: B023
        assert outcome(lambda x: checkpoint(model, x), block) == want
        assert outcome(lambda x: checkpoint(inside, x), plainly) == want
        assert outcome(lucid.vmap(model), block)[0] is want[0]
    assert len(traces) <= 3 + 3 + 6


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
def test_custom_functions_match_pytorch(cast_inputs):
    def run(xp):
        seen = []

        class Product(xp.autograd.Function):
            @staticmethod
            @xp.amp.custom_fwd(device_type="cpu", cast_inputs=getattr(xp, str(cast_inputs), None))
            def forward(ctx, a, b):
                ctx.save_for_backward(a, b)
                seen.extend([a.dtype, b.dtype])
                return a @ b

            @staticmethod
            @xp.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                a, b = ctx.saved_tensors
                seen.append((grad @ b.T).dtype)
                return grad @ b.T, a.T @ grad

        a, b = xp.ones(2, 2, requires_grad=True), xp.ones(2, 2).half().requires_grad_()
        with xp.amp.autocast("cpu", xp.float16):
            y = Product.apply(a, b)
        y.sum().backward()
        return y, a.grad, b.grad, seen

    assert_matches(run(lucid), run(peer("torch")), 0)


def test_bad_arguments():
    with pytest.raises(ValueError, match="unknown device type 'cuda'"):
        amp.autocast("cuda")
    assert amp.is_autocast_available("mps") and not amp.is_autocast_available("cuda")
    with pytest.raises(TypeError, match="dtype must be"):
        amp.autocast("cpu", "float16")
    with pytest.warns(lucid.LucidWarning, match="switched off"), amp.autocast("cpu", lucid.float32):
        assert not amp.is_autocast_enabled("cpu")
    with amp.autocast("cpu"):
        with pytest.raises(TypeError, match=r"^inner: other must be a Tensor"):
            lucid.inner(lucid.ones(2), [1, 2])
        assert amp.is_autocast_enabled("cpu")
