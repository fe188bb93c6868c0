import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails, light, once
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.table import Data, Fails, T, table_test

POSITIVE = T(3, low=0.5)


def with_statistics(xp, x, mean, var, *args, **kwargs):
    mean, var = mean.detach().clone(), var.detach().clone()
    return xp.nn.functional.batch_norm(x, mean, var, *args, **kwargs), mean, var


def batch_norm(x, *args, **kwargs):
    row = case("batch_norm", x, T(3), POSITIVE, *args, **kwargs)
    return row.using(call=with_statistics, variants=("strided",))


CASES = [
    case("layer_norm", T(2, 3, 5), (5,), T(5), T(5)),
    case("layer_norm", T(2, 3, 5), (5,), T(5), eps=0.1),
    case("layer_norm", T(2, 3, 5), (5,), None, T(5)).using(peer_gap="Expected a proper Tensor"),
    case("layer_norm", T(5), (5,)),
    case("layer_norm", T(0, 5), (5,), T(5), T(5)).using(variants=()),
    case("layer_norm", T(2, 3, 5), (3, 5), T(3, 5), T(3, 5)),
    case("layer_norm", T(2, 1100), (1100,), T(1100)).using(dtypes=("float32",), variants=()),
    case("layer_norm", Data([[300.0, -400, 2], [7, 7, 7]]), (3,)).using(grad=0),
    case("rms_norm", T(2, 3, 5), (5,), T(5)),
    case("rms_norm", T(2, 3, 5), (3, 5), T(3, 5), 0.1),
    case("rms_norm", Data([[300.0, -400, 2], [1e-3, 0, 1e-3], [0, 0, 0]]), (3,)).using(grad=0),
    batch_norm(T(4, 3), T(3), T(3), True),
    batch_norm(T(2, 3, 2, 4), T(3), T(3), True, 0.3, 0.1),
    batch_norm(T(2, 3, 4), T(3), T(3)),
    batch_norm(T(1, 3)),
    batch_norm(T(0, 3), training=True).using(grad=0),
    case("batch_norm", T(4, 3, 2), None, None, training=True),
    case("group_norm", T(2, 6, 3, 2), 3, T(6), T(6)).using(variants=("strided", "empty first")),
    case("group_norm", T(2, 6), 1, eps=0.1).using(variants=("strided",)),
    fails("group_norm", T(2, 6), 4, match="divide the 6 channels"),
    fails("group_norm", T(2, 6), 2, T(2), match="weight"),
    fails("group_norm", T(6), 2, match="batch, channels"),
    case("cosine_similarity", T(3, 4), T(3, 4)),
    case("cosine_similarity", T(3, 1, 4), T(2, 4), -1),
    case("cosine_similarity", T(3, 4), T(4), 0).using(grad=1),
    case("cosine_similarity", Data([[0, 0], [0.25, 0]]), T(2, 2), eps=0.5).using(grad=0),
    fails("cosine_similarity", T(3), T(3), error=IndexError),
    fails("cosine_similarity", T(2, 3), T(2, 4), match="broadcast"),
    case("normalize", T(3, 4)),
    case("normalize", T(3, 4), 1, 0),
    case("normalize", Data([[0.0, 0], [300, 400]]), eps=1e-3).using(grad=1),
    fails("layer_norm", T(2, 3), (2,), match=r"ends in \(2,\)"),
    fails("layer_norm", T(2, 3), (3,), T(1), match=r"weight .* \(3,\)"),
    fails("layer_norm", T(2, 3), (3,), eps=-1, match="eps"),
    fails("rms_norm", T(2, 3, dtype="int64"), (3,), error=TypeError),
    fails("batch_norm", T(1, 3), None, None, training=True, match="more than one value"),
    fails("batch_norm", T(4, 3), None, None, match="running_mean"),
    fails("batch_norm", T(4, 3), T(2), T(2), match=r"shape \(3,\)"),
    fails("batch_norm", T(4, 3), T(3), T(3), momentum=None, error=TypeError, match="momentum"),
    fails("batch_norm", T(3), T(3), T(3), match="channels"),
    light("instance_norm", T(2, 3, 4), None, None, T(3), T(3)).using(tolerance=3),
    light("local_response_norm", T(2, 5, 2), 4, 0.5),
    light("pairwise_distance", T(3, 4), T(4), 3, 0.1),
]
DETAILS = [
    *[once("local_response_norm", T(1, 3, 2, 2), size, 2, 0.5, 3) for size in (1, 2, 3, 9)],
    once("pairwise_distance", T(2, 3), T(2, 3), keepdim=True),
    once("cosine_similarity", T(3, 2, low=-0.1, high=0.1), T(3, 2), eps=0.5),
    fails("instance_norm", T(2, 3, 1), match="more than one value"),
    fails("local_response_norm", T(2, 3), 2, match="length"),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.usefixtures("as_on_gpu")
@pytest.mark.parametrize(
    "row",
    [x for x in CASES if x.op.endswith(("layer_norm", "rms_norm")) and not isinstance(x, Fails)],
    ids=repr,
)
def test_the_routes_of_a_gpu(row):
    row.check("metal")


@pytest.fixture(params=["own routes", "routes of a gpu"])
def routes(request, device):
    if request.param == "routes of a gpu" and device == "metal":
        request.getfixturevalue("as_on_gpu")


ROW_NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape[1]),
    "group": lambda x: F.group_norm(x, 1),
    "batch": lambda x: F.batch_norm(x.t(), None, None, training=True).t(),
}


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("name", ROW_NORMS)
@pytest.mark.parametrize("length", [7, 768, 1000, 20_001])
def test_a_constant_row_gives_zeros(name, length):
    levels = lucid.tensor([[0.1], [1000.1], [-123456.7], [1e9 / 7], [3e25]])
    assert not ROW_NORMS[name](levels.repeat(1, length)).any()


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("name", ROW_NORMS)
def test_an_offset_changes_neither_scores_nor_gradients(name):
    rng = np.random.default_rng(0)
    steps = rng.integers(-64, 64, (3, 768)) / 64  # float32 holds these exactly beside the offset
    weights, deviations = rng.normal(size=steps.shape), steps - steps.mean(1, keepdims=True)
    spread = np.sqrt(steps.var(1, keepdims=True) + 1e-5)
    scores = deviations / spread
    slopes = weights - weights.mean(1, keepdims=True)
    slopes -= scores * (weights * scores).mean(1, keepdims=True)
    x = lucid.tensor(steps + 100_000, dtype=lucid.float32, requires_grad=True)
    result = ROW_NORMS[name](x)
    result.backward(lucid.tensor(weights, dtype=lucid.float32))
    np.testing.assert_allclose(result.detach(), scores, atol=2e-5)
    np.testing.assert_allclose(x.grad, slopes / spread, atol=1e-4)


@pytest.mark.usefixtures("as_on_gpu")
@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm])
def test_a_gpu_keeps_half_precision_but_sums_gradients_in_float32(norm, monkeypatch):
    seen, fused = [], getattr(mx.fast, norm.__name__)
    monkeypatch.setattr(
        mx.fast, norm.__name__, lambda x, *rest: (seen.append(x.dtype), fused(x, *rest))[1]
    )
    x = lucid.tensor([-1, 1], dtype=lucid.bfloat16).repeat(4096, 1)
    weight = lucid.ones(2, dtype=lucid.bfloat16, requires_grad=True)
    norm(x, 2, weight, eps=0).sum().backward()
    assert seen == [mx.bfloat16, mx.float32]
    assert weight.grad.tolist() == [-4096, 4096]


def test_float64_keeps_its_digits():
    x = lucid.tensor([1e9, 1e9 + 1, 1e9 + 2], dtype=lucid.float64)
    assert F.layer_norm(x, 3, eps=0).tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], 1e-14)
    assert F.rms_norm(x * 1e100, 3)[2].item() == pytest.approx(1 + 1e-9, abs=1e-15)


@pytest.mark.parametrize("length", [1000, 10**6])
def test_statistics_far_from_zero_are_accurate(length, device):
    data = np.random.default_rng(0).normal(100, 1, length).astype(np.float32)
    exact = data.astype(np.float64)
    scores, x = (exact - exact.mean()) / exact.std(), lucid.tensor(data)
    np.testing.assert_allclose(F.layer_norm(x, length, eps=0), scores, atol=1e-4)
    np.testing.assert_allclose(F.rms_norm(x, length), exact / np.sqrt(np.mean(exact**2)), 3e-6)
    mean, var = lucid.zeros(1), lucid.zeros(1)
    result = F.batch_norm(x[:, None], mean, var, training=True, momentum=1, eps=0)
    np.testing.assert_allclose(result[:, 0], scores, atol=1e-5)
    assert [mean.item(), var.item()] == pytest.approx([exact.mean(), exact.var(ddof=1)], 1e-6)


def test_gradients_over_many_rows_are_accurate(device):
    x = lucid.tensor([-1.0, 1.0]).repeat(10**6, 1)
    weight, bias = lucid.ones(2, requires_grad=True), lucid.ones(2, requires_grad=True)
    (F.layer_norm(x, 2, weight, bias, eps=0) * 0.1).sum().backward()
    assert [weight.grad[1].item(), bias.grad[1].item()] == pytest.approx([1e5, 1e5], rel=1e-5)
