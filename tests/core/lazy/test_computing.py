"""What one evaluation may hold when it has work for both devices, and what a failure leaves."""

import threading

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import lock, streams
from lucid._core.lazy.computing import handovers
from lucid._core.lazy.ledger import ledger
from tests.support.graphs import pending_ops, watch_evaluations
from tests.support.metal_rules import HAS_GPU

on_metal = pytest.mark.parametrize("device", ["metal"], indirect=True)
SIDE = 320  # factorising such a matrix counts as long work
MATRIX = np.random.default_rng(0).normal(size=(SIDE, SIDE)).astype(np.float32)


@pytest.fixture
def graphs(monkeypatch, device):
    """A list that gains the primitives of each evaluation."""
    seen = []
    with lock:
        ledger.finish_all()  # or earlier tests could bring on a sweep
    monkeypatch.setattr(handovers, "queued_work", 0)
    watch_evaluations(monkeypatch, lambda _, arrays: seen.append(pending_ops(arrays)))
    return seen


def together(graphs, first, second):
    def has(ops, name):
        return any(name in op for op in ops)

    assert any(has(ops, first) for ops in graphs)
    assert any(has(ops, second) for ops in graphs)
    return any(has(ops, first) and has(ops, second) for ops in graphs)


@on_metal
@pytest.mark.parametrize("evaluate", [lucid.eval, lucid.async_eval])
def test_float64_is_evaluated_beside_metal_work(device, evaluate):
    x = lucid.arange(3.0) + 1
    moved, double = (x * 2).cpu(), x.cpu().double() / 3
    evaluate(x, moved, double)
    assert (moved.tolist(), double.tolist()) == ([2, 4, 6], [1 / 3, 2 / 3, 1])


@on_metal
def test_a_training_loop_keeps_a_float64_running_loss(device):
    weight, total = lucid.ones(2**16, requires_grad=True), lucid.zeros((), device="cpu").double()
    for _ in range(300):
        loss = weight.square().mean()
        loss.backward()
        with lucid.no_grad():
            weight -= 2**8 * weight.grad
        weight.grad = None
        total += loss.detach().cpu().double()
    assert total.item() == pytest.approx(sum((1 - 2**-7) ** (2 * n) for n in range(300)), 1e-4)


def refusing(monkeypatch, primitive):
    """Make MLX refuse any graph with this primitive, as it refuses a kernel that it lacks."""

    def refuse(_, arrays):
        if primitive in pending_ops(arrays):
            raise RuntimeError("no such kernel")

    watch_evaluations(monkeypatch, refuse)


def test_a_failure_in_a_sweep_reaches_only_what_depends_on_it(device, monkeypatch):
    with monkeypatch.context() as patch:
        refusing(patch, "ArcTan")
        failing, sound = lucid.ones(2**18).atan(), lucid.ones(2**18)
        for _ in range(25):
            failing = failing + 0
        for _ in range(200):
            sound = sound + 1
        assert sound.max().item() == 201
        for use in (lambda: failing.tolist(), lambda: failing + 1, lambda: failing[0].item()):
            with pytest.raises(lucid.LucidError, match="no such kernel"):
                use()
    assert failing[0].item() == pytest.approx(np.pi / 4)


def test_work_that_failed_after_it_was_queued_is_never_read(monkeypatch):
    x, evaluate = lucid.ones(3) + 1, mx.eval

    def fail(arrays):
        evaluate(arrays)
        raise RuntimeError("Command buffer execution failed")

    with monkeypatch.context() as patch:
        patch.setattr(mx, "eval", fail)
        with pytest.raises(lucid.LucidError, match="Command buffer"):
            x.eval()
    for use in (x.tolist, x.sum):
        with pytest.raises(lucid.LucidError, match="Command buffer"):
            use()
    assert (lucid.ones(3) + 1).tolist() == [2, 2, 2]


@pytest.mark.parametrize("name", ["eval", "array"])
def test_the_limit_on_buffers_comes_with_advice(monkeypatch, name):
    def refuse(*_):
        raise RuntimeError("[metal::malloc] Resource limit (499000) exceeded.")

    x = lucid.ones(2) + 1
    monkeypatch.setattr(mx, name, refuse)
    with pytest.raises(lucid.OutOfMemory, match=r"499000.*lucid\.stack"):
        x.eval() if name == "eval" else lucid.from_numpy(MATRIX)


def factor_and_go_on(matrix):
    return lucid.linalg.qr(matrix).R.atan()


def pipeline(matrix):
    return (matrix.cpu().cos() @ matrix.cpu()).sum()


LONG_WORK = {
    "factorisation": ("QRF", factor_and_go_on),
    "compiled": ("QRF", lambda x: lucid.compile(factor_and_go_on)(x)),
    "gradient": ("SVD", lambda x: lucid.func.grad(lambda y: lucid.linalg.svdvals(y)[0])(x).atan()),
    "moved": ("Cos", lambda x: pipeline(x).to("metal").atan()),
    "mixed in": ("Cos", lambda x: (pipeline(x) * x).atan()),
    "a part of it": ("Cos", lambda x: (x.cpu().cos() @ x.cpu())[0].to("metal").atan()),
    "an index": ("Cos", lambda x: x[(x.cpu().cos() @ x.cpu()).argmax(0)].atan()),
    "into a compiled call": ("Cos", lambda x: lucid.compile(lambda a, b: (a * b).atan())(
        pipeline(x), x
    )),
}  # fmt: skip


@on_metal
@pytest.mark.parametrize("name", LONG_WORK)
def test_long_cpu_work_is_done_before_the_gpu_waits_for_it(graphs, unfused, name):
    primitive, function = LONG_WORK[name]
    result = function(lucid.tensor(MATRIX)).eval()
    assert not together(graphs, primitive, "ArcTan")
    assert result.device == "metal"
    assert result.isfinite().all()


@on_metal
def test_much_brief_cpu_work_counts_as_long(graphs):
    small = lucid.from_numpy(MATRIX[:100, :100])
    lucid.stack([(small @ small).sum().to("metal") for _ in range(100)]).atan().eval()
    assert max(ops.count("Matmul") for ops in graphs) < 20


@on_metal
def test_brief_cpu_work_stays_lazy(graphs):
    data, order = lucid.arange(8000.0).view(1000, 8), lucid.randperm(1000, device="cpu")
    total = sum(data[batch].sum() for batch in order.split(10))
    total += lucid.linalg.qr(data[:1]).R[0, 0]
    assert not graphs
    assert total.item() == pytest.approx(8000 * 7999 / 2, 1e-5)


@on_metal
def test_a_batch_of_factorisations_keeps_off_the_gpu(graphs, monkeypatch):
    matrices, on_streams, arctan = lucid.tensor(MATRIX).view(4, 160, 160), [], mx.arctan
    monkeypatch.setattr(
        mx,
        "arctan",
        lambda x: (on_streams.append(mx.default_stream(mx.default_device())), arctan(x))[1],
    )
    result = lucid.func.vmap(factor_and_go_on)(matrices)
    assert on_streams[-1] == streams["cpu"]
    lucid.testing.assert_close(result, factor_and_go_on(matrices))


@pytest.mark.parametrize("on", ["cpu", "metal"])
def test_evaluating_leaves_mlx_defaults_alone(monkeypatch, tmp_path, on):
    def defaults():
        return (
            mx.default_device(),
            mx.default_stream(mx.cpu),
            mx.default_stream(mx.default_device()),
        )

    def work():
        before = defaults()
        watch_evaluations(monkeypatch, lambda *_: seen.append(defaults() == before))
        x = lucid.ones(2, device=on) + 1
        lucid.async_eval(x)
        x.bfloat16().tolist(), x.bfloat16().__dlpack__(), lucid.linalg.inv(x.diag()).tolist()
        lucid.export(lucid.sin, x, tmp_path / "function")
        lucid.load_exported(tmp_path / "function")(x)
        seen.append(defaults() == before)

    seen = []
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert len(seen) > 6
    assert all(seen)


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_cpu_work_gives_the_default_device_back():
    with pytest.raises(lucid.InvalidArgument):
        lucid.ones(2, device="cpu") @ lucid.ones(3, device="cpu")
    assert mx.default_device() == mx.gpu
