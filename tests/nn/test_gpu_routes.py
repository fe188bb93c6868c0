"""The kernels that only a GPU takes give what PyTorch gives, on any machine."""

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.dispatch.running import read
from lucid._core.kernels.fusing import pending_primitives
from lucid.nn import functional as F
from lucid.nn.functional import _classification
from tests.nn import test_activations, test_losses
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peers import peer
from tests.support.table import Case, Fails, T, assert_matches

pytestmark = pytest.mark.usefixtures("as_on_gpu")

ROUTED = ("cross_entropy", "gelu", "silu", "leaky_relu", ".elu", "softmax")
ROWS = [
    *[row for row in (*test_activations.CASES, *test_losses.CASES) if row.op.endswith(ROUTED)],
    *[Case(name, T(2, 300), -1) for name in ("softmax", "log_softmax", "logsumexp")],
    Case("logsumexp", T(2, 3), 1, True),
    Case("matmul", T(300, low=0, high=1), T(300, 1, low=0, high=1)),
    Case("nn.functional.linear", T(300, 1, low=0, high=1), T(2, 1)),
]


@pytest.fixture
def fused_loss(monkeypatch):
    """Where MLX has no fused loss, supply its arithmetic, which starts from the peak."""
    real = mx.fast.cross_entropy

    def from_the_peak(scores, labels):
        scores = scores.astype(mx.float32)
        return real(scores - scores.max(-1, keepdims=True), labels)

    if not _classification._has_fused_loss(mx.default_device().type):
        monkeypatch.setattr(_classification, "_has_fused_loss", lambda _: True)
        monkeypatch.setattr(mx.fast, "cross_entropy", from_the_peak)


@pytest.mark.usefixtures("unfused", "fused_loss")
@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_a_route_gives_what_pytorch_gives(row):
    dtypes = [name for name in ("float32", "bfloat16") if name in row.options.dtypes]
    (row if isinstance(row, Fails) else row.using(dtypes=dtypes)).check("metal")


def test_a_half_precision_activation_is_one_kernel_that_rounds_once():
    torch, points = peer("torch"), [-12.0, -3.0, 0.0, 0.3, 20.0]
    for shape in ((5, 1), (1, 5)):
        result = F.silu(lucid.tensor(points, dtype=lucid.float16).reshape(shape).clone().eval())
        (name,) = pending_primitives(read(result).array)
        want = torch.nn.functional.silu(torch.tensor(points, dtype=torch.float16))
        assert name.startswith("Compiled")
        assert result.flatten().tolist() == want.tolist()


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16])
def test_dropout_keeps_what_the_cpu_keeps(dtype):
    found = []
    for device in ("cpu", "metal"):
        lucid.manual_seed(1)
        x = lucid.linspace(1, 2, 50, device=device).to(dtype).requires_grad_()
        result = F.dropout(x, 0.3)
        found.append([result.tolist(), lucid.autograd.grad(result.sum(), x)[0].tolist()])
    assert found[0] == found[1]


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("labels", [[1, -100], [2, 0]])
@pytest.mark.parametrize("first", [-np.inf, -1e9, 1e4])
def test_extreme_scores_give_pytorchs_loss_and_gradient(first, labels):
    def loss_and_gradient(xp):
        scores = xp.tensor([[first, 1e4 + 1, 1e4], [first, 3.0, 2.0]], requires_grad=True)
        loss = xp.nn.functional.cross_entropy(scores, xp.tensor(labels))
        return loss, xp.autograd.grad(loss, scores)[0]

    assert_matches(loss_and_gradient(lucid), loss_and_gradient(peer("torch")), 0)


@pytest.mark.usefixtures("unfused", "fused_loss")
def test_the_fused_loss_gets_the_scores_as_they_are(monkeypatch):
    seen, real = [], mx.fast.cross_entropy
    monkeypatch.setattr(mx.fast, "cross_entropy", lambda x, y: (seen.append(x), real(x, y))[1])
    loss = F.cross_entropy(lucid.zeros(2, 4, dtype=lucid.float16), lucid.tensor([0, 3]))
    assert ([x.dtype for x in seen], loss.item()) == ([mx.float16], pytest.approx(np.log(4), 1e-3))


@pytest.mark.usefixtures("unfused")
def test_the_loss_works_under_every_transform(tmp_path):
    def slope(xp, scores, labels):
        return xp.func.grad(lambda x: xp.nn.functional.cross_entropy(x, labels))(scores)

    torch, path = peer("torch"), tmp_path / "loss.mlxfn"
    data = np.random.default_rng(0).normal(size=(3, 4)).astype("f"), np.array([2, -100, 0])
    want, inputs = slope(torch, *map(torch.tensor, data)), [*map(lucid.tensor, data)]

    def function(scores, labels):
        return slope(lucid, scores, labels)

    lucid.export(function, inputs, path)
    assert_matches(lucid.load_exported(path)(*inputs), want, 0)
    assert_matches(lucid.compile(function)(*inputs), want, 0)
    assert_matches(lucid.vmap(function)(*[each[None] for each in inputs])[0], want, 0)


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AdamW", {"amsgrad": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_an_optimiser_takes_pytorchs_steps(name, options):
    def trained(xp):
        values = [[1.0, -2.0], 3.0, [1 + 2j], []]
        params = [xp.tensor(each, requires_grad=True) for each in values]
        optimizer = getattr(xp.optim, name)(params, lr=0.1, **options)
        for _ in range(3):
            for param in params:
                param.grad = param.detach() * 0.5 + 1
            optimizer.step()
            optimizer.param_groups[0]["lr"] /= 2
        return params

    assert_matches(trained(lucid), trained(peer("torch")), 0)
