import collections
import dataclasses
import math
import threading

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._transforms import program
from lucid._transforms.replay import Replay
from tests.support.processes import run_python

pytestmark = pytest.mark.usefixtures("unfused")


def uncompiled(reason):
    return pytest.warns(lucid.LucidWarning, match=f"{reason}.*runs uncompiled")


def test_it_traces_once_for_each_kind_of_call(device, traces):
    mean = lucid.compile(lambda x, scale=1: x.sum() * scale / x.shape[0])
    results = [mean(lucid.full((n,), value)).item() for n in (2, 6) for value in (1.0, 3.0)]
    assert (results, len(traces)) == ([1, 3, 1, 3], 2)
    assert mean(lucid.arange(2), scale=4).item() == 2
    signs = [math.copysign(1, mean(lucid.ones(2), scale=zero).item()) for zero in (0.0, -0.0)]
    assert (signs, len(traces)) == ([1, -1], 5)


@dataclasses.dataclass
class Sample:
    x: object
    label: str


def test_nested_arguments_and_results(device):
    @lucid.compile
    def f(tree, *, sample):
        total = tree["a"][0] + tree["b"][1] + sample.x
        return collections.OrderedDict(top=total.max(0), rest=[sample.label, None, (total, total)])

    for n in range(2):
        x = lucid.arange(3) + n
        result = f({"a": [x], "b": (1, x * 2)}, sample=Sample(x, "name"))
        assert result["top"].values.item() == 4 * (2 + n)
        assert result["rest"][:2] == ["name", None]
        assert result["rest"][2][0] is result["rest"][2][1]


def test_dtypes_and_devices_of_results(device):
    f = lucid.compile(
        lambda x: (x[::-1].clone(), x.to("cpu", lucid.float64) / 3, x.to("metal").bool())
    )
    reversed_, third, flags = f(lucid.tensor([-8, 0], dtype=lucid.int4))
    assert (reversed_.dtype, reversed_.device, reversed_.tolist()) == (lucid.int4, device, [0, -8])
    assert (third.device, third.tolist()) == ("cpu", [-8 / 3, 0])
    assert (flags.device, flags.tolist()) == ("metal", [True, False])


def test_random_draws_are_those_of_the_uncompiled_function(device):
    own = lucid.Generator()

    def draw():
        reseeded = lucid.rand(1, generator=lucid.Generator().manual_seed(3))
        lucid.rand(1)  # unused, but it still moves the generator on
        return lucid.cat([lucid.randperm(4), lucid.randn(2, generator=own), reseeded])

    results = []
    for function in (draw, lucid.compile(draw)):
        lucid.manual_seed(1), own.manual_seed(2)
        results.append([function().tolist() for _ in range(3)] + lucid.rand(1).tolist())
    assert results[0] == results[1]
    assert results[1][0] != results[1][1]


def test_written_arguments_are_written_back(device, traces):
    def write(x, log):
        x[0] = 5
        x += 1
        log["total"] = x.sum()
        return x

    f = lucid.compile(write)
    base = lucid.zeros(2, 2)
    for row in base:
        log = {}
        assert f(row, log) is row
    assert (base.tolist(), log["total"].item(), len(traces)) == ([[6, 1], [6, 1]], 7, 1)


def test_state_is_updated_in_place_or_replaced_in_its_container(device, traces):
    count, memory = lucid.zeros(()), {"sum": lucid.zeros(2)}

    def step(x):
        count.add_(1)
        memory["sum"] = memory["sum"] + x
        memory.setdefault("first", x * 1)

    f = lucid.compile(step, state=[count, memory])
    for n in range(1, 5):
        f(lucid.full((2,), float(n)))
    assert (count.item(), memory["sum"].tolist(), memory["first"].tolist()) == (4, [10, 10], [1, 1])
    assert len(traces) == 2


@pytest.mark.parametrize(
    "clear", [lambda w: setattr(w, "grad", None), lambda w: w.grad.zero_(), None]
)
def test_a_training_step(device, clear):
    def train(wrap):
        w = lucid.tensor([1.0, -1.0], requires_grad=True)

        def step(x):
            loss = ((x * w).sum() - 1) ** 2
            loss.backward()
            w.data -= 0.01 * w.grad
            if clear:
                clear(w)
            return loss

        step = wrap(step, state=[w])
        losses = [step(lucid.tensor([1.0, n])).item() for n in range(4)]
        return losses, w.tolist(), None if w.grad is None else w.grad.tolist()

    assert train(lucid.compile) == train(lambda step, state: step)


def test_gradients_of_any_order_flow_to_arguments_and_outside_tensors(device):
    def results(wrap):
        x, w = (lucid.tensor([0.5, 2.0], requires_grad=True) for _ in range(2))

        def f(a):
            a.mul_(w)
            return (a.tanh() * lucid.rand(2)).sum(), a.argmax(), w.detach() * 2

        lucid.manual_seed(0)
        argument = x * 3
        y, position, constant = wrap(f)(argument)
        assert not position.requires_grad and not constant.requires_grad
        first = lucid.autograd.grad(y + argument.sum(), [x, w], create_graph=True)
        (first[0] * first[1]).sum().backward()
        return lucid.stack([*first, x.grad, w.grad]).numpy()

    np.testing.assert_allclose(results(lucid.compile), results(lambda f: f), rtol=1e-5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: lucid.quantized_matmul(
            x, *lucid.quantize(lucid.ones(2, 32), group_size=32), group_size=32
        ),
        lambda x: lucid.linalg.cholesky(x.exp().diag()),
    ],
    ids=["quantised", "factorisation"],
)
def test_a_derivative_in_tensors_compiles_for_an_argument_with_history(device, unfused, traces, f):
    x, compiled = lucid.randn(32, requires_grad=True), lucid.compile(f)
    grads = [lucid.autograd.grad(each(x * 2).sum(), x) for each in (f, compiled)]
    lucid.testing.assert_close(*grads)
    assert len(traces) == 1


def test_grad_mode_is_part_of_the_cache_key(device):
    f, x = lucid.compile(lambda x: x * 2), lucid.ones(1, requires_grad=True)
    with lucid.no_grad():
        assert not f(x).requires_grad
    assert f(x).requires_grad


def test_backward_inside_continues_into_the_history_of_an_argument(device):
    x = lucid.ones(2, requires_grad=True)
    f = lucid.compile(lambda y: (y * y).sum().backward())
    with uncompiled("history or the hooks of `y`"):
        f(x * 3), f(x * 3)
    assert x.grad.tolist() == [36, 36]


def test_a_returned_loss_does_not_keep_the_inputs_of_a_finished_backward_pass(device):
    w = lucid.ones(2, requires_grad=True)

    @lucid.compile(state=[w])
    def step():
        loss = (w * w).sum()
        loss.backward()
        return loss

    loss = step()
    assert not loss.grad_fn.saved
    with pytest.raises(lucid.AutogradError, match="retain_graph"):
        loss.backward()


def test_an_outside_tensor_is_never_stale(device, traces):
    scale, holder, rows = lucid.ones(1), Sample([lucid.zeros(1)], ""), lucid.tensor([0])
    f = lucid.compile(lambda x: x[rows] * scale + holder.x[0])
    x = lucid.tensor([1.0, 2.0])
    assert f(x).item() == 1
    scale.mul_(2)
    assert f(x).item() == 2
    scale, holder.x = scale + 1, [lucid.ones(1)]
    assert (f(x).item(), len(traces)) == (4, 1)
    rows += 2
    with pytest.raises(IndexError):
        f(x)
    rows = lucid.tensor([1, 0])
    assert f(x).tolist() == [7, 4]


SCALE = None


class Scaler:
    __slots__ = ("history", "own")
    shared = None

    def scaled(self, x):
        for factor in (self.own, self.shared, self.history[-1], SCALE):
            x = x if factor is None else x * factor
        return x * 1

    as_method = lucid.compile(scaled)


@pytest.mark.parametrize("first", [lambda: None, lambda: lucid.ones(())])
@pytest.mark.parametrize(
    "change",
    [
        lambda patch, scaler, x: setattr(scaler, "own", x),
        lambda patch, scaler, x: patch.setattr(Scaler, "shared", x),
        lambda patch, scaler, x: patch.setitem(globals(), "SCALE", x),
        lambda patch, scaler, x: scaler.history.append(lucid.ones(()) if x is None else x),
    ],
)
def test_every_route_to_an_outside_tensor_is_watched(monkeypatch, first, change):
    scaler = Scaler()
    scaler.own, scaler.history = None, collections.deque([lucid.ones(())])
    functions = [
        scaler.as_method,
        lucid.compile(scaler.scaled),
        lucid.compile(lambda x: scaler.scaled(x)),
    ]
    for value, expected in ((first(), 1), (lucid.full((), 2.0), 2)):
        change(monkeypatch, scaler, value)
        assert [f(lucid.ones(())).item() for f in functions] == [expected] * 3


def test_a_route_that_cannot_be_watched_runs_uncompiled():
    store = threading.local()
    store.scale, f = lucid.ones(()), lucid.compile(lambda x: x * store.scale)
    with pytest.warns(lucid.LucidWarning, match="runs uncompiled"):
        f(lucid.ones(()))
    store.scale = store.scale + 1
    assert f(lucid.ones(())).item() == 2


def test_a_rebound_generator_is_followed():
    f = lucid.compile(lambda: lucid.rand(2, generator=generator))
    for seed in (1, 7):
        generator = lucid.Generator().manual_seed(seed)
        assert f().equal(lucid.rand(2, generator=lucid.Generator().manual_seed(seed)))


def test_keeping_a_tensor_in_an_unlisted_place_runs_uncompiled():
    holder = Sample(None, "")
    with uncompiled("changes `holder.x`"):
        lucid.compile(lambda x: setattr(holder, "x", x * 2))(lucid.ones(1))
    assert holder.x.item() == 2


def test_a_copy_of_a_strided_argument_stays_a_copy(device):
    x = lucid.zeros(2, 3)
    assert lucid.compile(lambda a: a.contiguous().add_(1).sum())(x.T).item() == 6
    assert x.sum().item() == 0


def test_results_that_overlap_still_alias_and_others_still_compile(device, traces):
    with uncompiled("views that overlap"):
        whole, first = lucid.compile(lambda x: ((y := x * 2), y[0]))(lucid.ones(2))
    whole += 1
    assert first.item() == 3
    halves = lucid.compile(lambda x: (x * 2).chunk(2, dim=1))
    halves(lucid.ones(2, 2)), halves(lucid.ones(2, 2))
    assert len(traces) == 2


def test_a_compiled_module_is_that_module(device):
    model = lucid.nn.BatchNorm1d(1)
    compiled, x = lucid.compile(model), lucid.tensor([[1.0], [3.0]])
    compiled(x), compiled(x)
    assert (model.num_batches_tracked.item(), next(compiled.parameters()) is model.weight) == (
        2,
        True,
    )
    assert compiled.eval()(x).allclose(model(x)) and not model.training


def test_a_compiled_module_follows_a_tensor_in_a_plain_attribute(device, traces):
    class Scaled(lucid.nn.Module):
        def forward(self, x):
            return x * self.factor

    model = Scaled()
    model.factor = lucid.tensor([2.0])
    compiled = lucid.compile(model)
    assert compiled(lucid.ones(1)).item() == 2
    model.factor.add_(1)
    assert (compiled(lucid.ones(1)).item(), len(traces)) == (3, 1)


def test_an_argument_that_is_also_named_outside(device):
    x = lucid.ones(1)
    f = lucid.compile(lambda argument: argument + 10 * x)
    assert [f(x).item(), f(x * 2).item()] == [11, 12]


def test_aliases_behave_as_without_compile(device):
    @lucid.compile
    def f(a, b):
        a += 1
        return b * 1

    x, y = lucid.zeros(2), lucid.zeros(2)
    assert [f(x, y).tolist(), f(x, x).tolist()] == [[0, 0], [2, 2]]
    with uncompiled("shares memory"):
        assert f(x, x[:]).tolist() == [3, 3]
    with uncompiled("a view of `a`"):
        lucid.compile(lambda a: a[1:])(y).add_(1)
    assert y.tolist() == [0, 1]


def test_changing_an_unlisted_tensor_raises_and_changes_nothing(device):
    total = lucid.zeros(1, requires_grad=True)
    for change in (lambda x: total.data.add_(x), lambda x: (total * x).backward()):
        with pytest.raises(lucid.TraceError, match=r"state=\[\.\.\.\]"):
            lucid.compile(change)(lucid.ones(1))
        assert (total.item(), total.grad) == (0, None)


@pytest.mark.parametrize(
    ("use", "bad", "error", "message"),
    [
        (lambda x, i: x[i * 2], 10**9, IndexError, "indexing: index 2000000000"),
        (lambda x, i: lucid.gather(x, 0, i), -4, IndexError, "gather: index -4"),
        (lambda x, i: x.index_put_((i,), x[0] + 1), 3, IndexError, "index 3"),
        (lambda x, i: x[i[0]] + 1, 3, IndexError, "index 3"),
        (lambda x, i: x.long() // i, 0, ZeroDivisionError, "floor_divide"),
    ],
)
def test_a_failed_check_raises_and_leaves_all_state_untouched(device, use, bad, error, message):
    state = {"count": lucid.zeros(())}

    @lucid.compile(state=[state])
    def f(x, i):
        state["count"] += lucid.rand(()) + 1
        x += 1
        return use(x, i)

    x = lucid.zeros(3)
    for first in (True, False):
        before = (x.tolist(), state["count"].item(), lucid.get_rng_state().tolist())
        with pytest.raises(error, match=message) as caught:
            f(x, lucid.tensor([bad]))
        assert __file__ in caught.value.__notes__[0]
        assert before == (x.tolist(), state["count"].item(), lucid.get_rng_state().tolist())
        if first:
            f(x, lucid.tensor([1]))


def test_a_call_is_lazy_even_with_an_index_argument_of_known_range(evaluations):
    labels = lucid.tensor([0, 1, 2, 1])

    @lucid.compile
    def f(x, i):
        lucid.eval(x)
        return lucid.nn.functional.cross_entropy(x[i[1:]][lucid.randperm(2)], labels[i[1:]])

    for _ in range(2):
        f(lucid.ones(4, 3), lucid.randperm(4)[:3])
    assert not evaluations


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: repr(x),
        lambda x: np.asarray(x),
    ],
)
def test_a_read_while_tracing_points_to_its_line(device, read):
    line = read.__code__.co_firstlineno
    with pytest.raises(lucid.TraceError, match=rf"test_compile.py:{line}\n +lambda x: .*\n.*where"):
        lucid.compile(read)(lucid.ones(2))
    assert (lucid.ones(1) + 1).item() == 2


def test_constants_can_be_read_while_tracing(device):
    f = lucid.compile(lambda x: x[[True, False, True]][lucid.tensor(1)] * 1)
    assert f(lucid.arange(3)).item() == 2


def test_a_tensor_that_escapes_its_trace_says_so(device):
    def fail(x):
        raise LookupError(x * 2)

    with pytest.raises(LookupError) as caught:
        lucid.compile(fail)(lucid.ones(1))
    (escaped,) = caught.value.args
    for use in (lambda: escaped + 1, escaped.item):
        with pytest.raises(lucid.TraceError, match="made while a function was traced"):
            use()


def test_other_threads_compute_as_usual_during_a_trace(monkeypatch):
    shared, seen, record = lucid.ones(1), [], Replay._record_results

    def record_after_another_thread(*args):
        other = threading.Thread(target=lambda: seen.append((shared * 1).item()))
        other.start()
        other.join()
        record(*args)

    monkeypatch.setattr(Replay, "_record_results", record_after_another_thread)
    lucid.compile(lambda: shared.add_(1), state=[shared])()
    assert (seen, shared.item()) == ([1], 2)


def test_nested_compiled_functions(device):
    inner = lucid.compile(lambda x: x + 1)
    assert lucid.compile(lambda x: inner(inner(x)))(lucid.zeros(1)).item() == 2


def test_a_function_too_long_for_mlx_to_compile_whole():
    @lucid.compile
    def f(x):
        for _ in range(100_000):
            x = x + 1
        return x

    mx.enable_compile()
    assert f(lucid.zeros(1)).item() == 100_000


def test_fused_kernels_give_the_uncompiled_numbers(device):
    def f(x, i):
        return abs(x) * -0.0, (i + 1) > i

    mx.enable_compile()
    zeros, grew = lucid.compile(f)(lucid.ones(2), lucid.tensor([2**31 - 1], dtype=lucid.int32))
    assert ("Compiled" in lucid.explain(zeros).dot) == program.has_compiler() or device == "metal"
    assert (np.signbit(zeros.numpy()).tolist(), grew.tolist()) == ([True, True], [False])


def test_without_a_compiler_it_still_traces_once_and_warns_once():
    source = """
        import warnings
        from lucid._transforms.replay import Replay
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: print(str(message).split(",")[0])
        trace = Replay.__init__
        Replay.__init__ = lambda *args: print("traced") or trace(*args)
        f = lucid.compile(lambda x: (x * 2).exp() + 1)
        print([f(lucid.zeros(size)).sum().item() for size in (1, 1, 2)])
    """
    assert run_python(source, PATH="") == "traced\ng++ was not found\ntraced\n[2.0, 2.0, 4.0]"
