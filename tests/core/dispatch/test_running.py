"""What a value remembers of its views and of its use as a weight, and for how long."""

import gc
import weakref

import mlx.core as mx
import pytest

import lucid
from lucid._core.dispatch.running import read
from lucid.nn import functional as F
from tests.support.planning import contents

pytestmark = pytest.mark.usefixtures("prompt_plans", "unfused")


def optimise(layer):
    layer.weight.grad = lucid.ones_like(layer.weight)
    lucid.optim.SGD([layer.weight], 1.0).step()


def compiled(change):
    def twice(layer):
        step = lucid.compile(lambda: change(layer), state=[layer])
        step()
        uses(layer.weight, layer.weight[1])
        step()

    return twice


WRITES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "an element": lambda layer: layer.weight.__setitem__((1, 0), 9),
    "by index": lambda layer: layer.weight.__setitem__(lucid.tensor([1]), 9),
    "through a view": lambda layer: layer.weight.T[0].zero_(),
    "through detach": lambda layer: layer.weight.detach().add_(1),
    "through data": lambda layer: layer.weight.data.add_(1),
    "out": lambda layer: lucid.neg(layer.weight, out=layer.weight),
    "init": lambda layer: lucid.nn.init.normal_(layer.weight),
    "new data": lambda layer: setattr(layer.weight, "data", layer.weight * 2),
    "t_": lambda layer: layer.weight.t_(),
    "optimiser": optimise,
    "load_state_dict": lambda layer: layer.load_state_dict({"weight": layer.weight * 2}),
    "compiled": compiled(lambda layer: layer.weight.mul_(2)),
    "compiled, in part": compiled(lambda layer: layer.weight[1].add_(2).sum()),
}


def uses(weight, row):
    x = lucid.arange(3).to(weight.dtype)
    results = F.linear(x, weight), F.rms_norm(x, (3,), row), weight.T * 1, weight[1] * 1, row * 1
    return [*map(contents, results)]


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16])
@pytest.mark.parametrize("write", WRITES)
@lucid.no_grad()
def test_nothing_that_is_remembered_outlives_a_write(write, dtype):
    layer = lucid.nn.Linear(3, 3, bias=False, dtype=dtype)
    row = layer.weight[1]
    before = [uses(layer.weight, row) for _ in range(3)][-1]
    WRITES[write](layer)
    afresh = [lucid.tensor(each.tolist(), dtype=dtype) for each in (layer.weight, row)]
    assert uses(layer.weight, row) == uses(*afresh) != before


def test_a_view_is_read_once_while_its_base_stays_the_same():
    x = lucid.rand(4, 4)
    first = read(x[1])
    assert read(x[1]) is first is not read(x[2])
    x.add_(1)
    assert read(x[1]) is not first


def test_a_value_remembers_only_a_few_small_reads():
    x = lucid.rand(100, 2**13)
    small = [weakref.ref(read(x[row, :4])) for row in range(100)]
    assert 0 < sum(each() is not None for each in small) <= 8
    large = weakref.ref(read(x[0]))
    assert large() is None


def test_the_parts_of_a_complex_tensor_are_not_taken_for_each_other():
    z, plain = lucid.tensor([[1 + 2j, 3 + 4j]]), lucid.tensor([[5.0, 6.0]])[:]
    for _ in range(3):
        rows = [each[0].tolist() for each in (plain, z.real, z.imag)]
        assert rows == [[5, 6], [1, 3], [2, 4]]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_weight_that_is_dropped_frees_its_memory_at_once(requires_grad):
    gc.collect()
    start, x = mx.get_active_memory(), lucid.ones(1, 1024)
    gc.disable()
    try:
        weight = lucid.rand(1024, 1024, requires_grad=requires_grad)
        for _ in range(3):
            loss = F.linear(x, weight).sum() + weight[0].sum() + weight.T.sum()
            if requires_grad:
                loss.backward()
            lucid.eval(loss, weight.grad)
        del weight, loss
        lucid.synchronize()
        assert mx.get_active_memory() - start < 2**20
    finally:
        gc.enable()


def test_a_frozen_weight_gets_gradients_once_it_is_thawed():
    x = lucid.ones(1, 2, dtype=lucid.bfloat16)
    weight = lucid.ones(2, 2, dtype=lucid.bfloat16)
    for requires_grad in [False, False, True, False, True]:
        weight.requires_grad_(requires_grad)
        results = F.linear(x, weight), F.rms_norm(x, (2,), weight[0])
        assert [each.requires_grad for each in results] == [requires_grad] * 2


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        lambda x: x.half().sigmoid(),
        lambda x: x[0] + 1,
        lambda x: x.T.tolist(),
        lambda x: F.linear(lucid.ones(2), x),
        lambda x: lucid.ones(2, 2)[0].copy_(x[0]),
    ],
)
def test_a_tensor_that_escaped_from_a_trace_is_refused_by_a_plan_too(use):
    def fail(x):
        raise LookupError(x * 2)

    with pytest.raises(LookupError) as caught:
        lucid.func.vmap(fail)(lucid.ones(3, 2, 2))
    escaped = caught.value.args
    for _ in range(3):
        use(lucid.ones(2, 2))
        with pytest.raises(lucid.TraceError):
            use(escaped[0])
