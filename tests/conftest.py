"""Fixtures that put every op test on both devices, under Metal's rules."""

import gc
import os
import signal
import sys
from functools import partial

import mlx.core as mx
import pytest
from hypothesis import HealthCheck, Phase, settings

import lucid
from lucid._core.dispatch.plans import plans
from lucid._core.lazy.ledger import ledger
from lucid._transforms.replay import Replay
from tests.support import graphs, kernel_header, metal_rules

if not metal_rules.HAS_GPU:
    os.environ["LUCID_EMULATE_METAL"] = "1"
elif sys.platform != "darwin":  # a GPU that borrows the CPU's kernels lacks these, and crashes
    on_cpu = {"stream": mx.new_thread_unsafe_stream(mx.Device(mx.cpu))}
    mx.quantize, mx.dequantize = partial(mx.quantize, **on_cpu), partial(mx.dequantize, **on_cpu)
os.environ["SCIPY_ARRAY_API"] = "1"  # read when SciPy is imported
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C

settings.register_profile(
    "lucid",
    deadline=None,
    derandomize="LUCID_TEST_EXAMPLES" not in os.environ,
    database=None,
    # Shrinking a failure takes minutes here, so only a deliberate longer run does it.
    phases=list(Phase) if "LUCID_TEST_EXAMPLES" in os.environ else [Phase.explicit, Phase.generate],
    max_examples=int(os.environ.get("LUCID_TEST_EXAMPLES", "100")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("lucid")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking through all the tests, then and later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="module")
def _earlier_objects_frozen():
    """A full collection would take half a second to walk through what the peers import."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["cpu", "metal"])
def device(request, monkeypatch, tmp_path_factory):
    """Make each device the default in turn. A graph that Metal would refuse fails the test."""
    if request.param == "metal":
        scratch = tmp_path_factory.getbasetemp() / "graph.mlxfn"
        metal_rules.enforce(monkeypatch, scratch)
        graphs.forbid_float64_joins(monkeypatch, scratch)
    with metal_rules.default_stream_trapped(), lucid.device(request.param) as chosen:
        yield chosen


@pytest.fixture
def evaluations(monkeypatch, device):
    """A list that gains "eval" or "async_eval" each time MLX is asked to evaluate something."""
    ledger.finish_all()  # so that no sweep is due for what earlier tests left
    calls = []
    graphs.watch_evaluations(monkeypatch, lambda name, _: calls.append(name))
    return calls


@pytest.fixture
def fresh_plans():
    """Start and end without plans, for a test that counts them or changes what they rest on."""
    plans.reset()
    yield plans
    plans.reset()


@pytest.fixture(autouse=True)
def _seeded():
    lucid.manual_seed(0)


@pytest.fixture
def unfused():
    """Replay compiled functions without fusing: each new CPU kernel is a run of g++."""
    mx.disable_compile()
    yield
    mx.enable_compile()


@pytest.fixture
def traces(monkeypatch):
    """A list that gains an entry each time `lucid.compile` traces a function."""
    calls, trace = [], Replay.__init__
    monkeypatch.setattr(Replay, "__init__", lambda *args: (calls.append(1), trace(*args))[1])
    return calls


@pytest.fixture(autouse=True, scope="session")
def _own_kernel_cache(tmp_path_factory):
    """MLX writes fused kernels in place, so parallel test processes must not share the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder := tmp_path_factory.mktemp("tmp")))
        if "PYTEST_XDIST_WORKER" in os.environ:  # a short run would not win the time back
            kernel_header.precompile(folder)
        yield
