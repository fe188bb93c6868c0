"""`export` and `vmap` at sizes that truly reach the routes of large tensors."""

import gc

import mlx.core as mx
import pytest

import lucid
import lucid.nn.functional as F
from tests.support.replayed import assert_same, runs_backwards

SIDE = 512


def filled_by_a_loop(x):
    result = lucid.zeros_like(x)
    for row in range(12):
        result[row + 1] = result[row] + x[row]
    return result


PARTS = {
    "column": lambda x: x[:, 0],
    "row": lambda x: x[3],
    "corner": lambda x: x[:4, :4].T,
    "flipped row": lambda x: x[3].flip(0),
    "diag": lambda x: x.diag(),
    "part of a result": lambda x: (x * 2)[5],
    "spread row": lambda x: x[3].expand(2, SIDE),
    "same dtype": lambda x: x[3].clone().float().real,
    "one piece": lambda x: lucid.cat([x[3]]),
}
WHOLES = {
    "flip": lambda x: x.flip(0, 1),
    "diag of a vector": lambda x: x[0].diag(),
    "conv_transpose2d": lambda x: F.conv_transpose2d(
        x.view(1, 16, 128, 128), x[:16, :18].reshape(16, 2, 3, 3), stride=2
    ),
    "gather of rows": lambda x: x.view(-1, 4)[lucid.arange(2**16) * 7 % 2**16],
    "gather of columns": lambda x: x[:, lucid.arange(SIDE) * 7 % SIDE - 3],
    "randperm": lambda x: x.view(-1)[lucid.randperm(2**15)],
    "sum": lambda x: x.sum(),
    "scans": lambda x: x.cumsum(1) + (1 + x / SIDE).cumprod(1) + x.logcumsumexp(1),
    "dot": lambda x: x.view(-1) @ x.view(-1),
    "variance": lambda x: x.repeat(4, 1).var(),
    "topk": lambda x: x.topk(3).values + x.median(1, keepdim=True).values,
    "norms": lambda x: F.layer_norm(F.rms_norm(x.view(-1, 2048), 2048), 2048),
    "attention": lambda x: F.scaled_dot_product_attention(
        x[:2, :8][None, None], *[x[:32].view(1, 1, -1, 8)] * 2
    ),
    "writes in a loop": filled_by_a_loop,
}
FUNCTIONS = PARTS | WHOLES


def seeded(function, x):
    lucid.manual_seed(1)
    return function(x)


def transformed(transform, function, folder):
    """Return a function of a batch of two, and how many of the samples it works on."""
    if transform == "vmap":
        return lucid.func.vmap(function, randomness="same"), 2
    lucid.export(lambda batch: function(batch[0])[None], lucid.empty(2, SIDE, SIDE), folder / "f")
    return lucid.load_exported(folder / "f"), 1


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("transform", ["export", "vmap"])
def test_results_are_the_eager_ones(transform, name, device, tmp_path, loops):
    batch = lucid.rand(2, SIDE, SIDE)
    function, count = transformed(transform, FUNCTIONS[name], tmp_path)
    result = seeded(function, batch)
    assert_same([result], [lucid.stack([seeded(FUNCTIONS[name], x) for x in batch[:count]])])
    assert not runs_backwards(result)
    assert not loops


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize("transform", ["export", "vmap"])
def test_a_small_result_does_not_keep_its_base(transform, name, tmp_path):
    function, _ = transformed(transform, PARTS[name], tmp_path)
    gc.collect()
    before = mx.get_active_memory()
    result = function(lucid.ones(2, SIDE, SIDE).cumsum(0).eval()).eval()
    gc.collect()
    assert mx.get_active_memory() - before < SIDE * SIDE
    assert result.any()


DRAWS = {
    "rand": lambda x: lucid.rand_like(x),
    "randn": lambda x: lucid.randn_like(x),
    "dropout": lambda x: F.dropout(x),
    "bernoulli": lambda x: lucid.bernoulli(x),
    "randperm": lambda x: lucid.randperm(2**14),
    "multinomial": lambda x: lucid.multinomial(x, 8),
}
# These mask or shift their random words, and MLX cannot batch a bitwise op with a constant.
DRAWS_THAT_LOOP = {
    "randint": lambda x: lucid.randint_like(x, 1000),
    "uniform_": lambda x: x.clone().uniform_(),
    "exponential_": lambda x: x.clone().exponential_(),
    "randn of float64": lambda x: lucid.randn_like(x.double()),
    "multinomial with replacement": lambda x: lucid.multinomial(x, 8, True),
}


@pytest.mark.parametrize("name", DRAWS | DRAWS_THAT_LOOP)
def test_draws_that_differ_between_samples(name, loops):
    draw = (DRAWS | DRAWS_THAT_LOOP)[name]
    first, second = lucid.func.vmap(draw, randomness="different")(lucid.full((2, 64), 0.5))
    assert not lucid.equal(first, second)
    assert bool(loops) == (name in DRAWS_THAT_LOOP)
