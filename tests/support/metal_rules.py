"""Fails a test whose graph Metal would refuse or get wrong, or that uses MLX's default stream."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx

from lucid._core.base.limits import MAX_DIMENSION
from lucid._core.base.streams import has_gpu, streams
from lucid._core.dispatch.plans import plans
from lucid._core.dispatch.steps import Step
from tests.support.graphs import stream_indices

HAS_GPU = has_gpu()

CPU_ONLY_LINALG = [
    name for name in dir(mx.linalg) if name[0] != "_" and name not in ("norm", "cross")
]
NO_COMPLEX_KERNEL = {"ArgReduce", "ArcCosh", "ArcSinh", "ArcTanh", "Arange"}
# Metal's formulas for these subtract nearly equal numbers, or mistake a base of zero.
WRONG_FOR_COMPLEX = {"Sqrt", "ArcSin", "ArcCos", "ArcTan", "Log", "Log1p", "Power"}
ADD_MODE = {"Scatter": 2, "ScatterAxis": 0}
MAX_INDICES = 20


@functools.cache
def _trap_stream():
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(mx.new_stream, mx.default_device()).result()


@contextlib.contextmanager
def default_stream_trapped():
    """Make the default stream another thread's, so that evaluating anything on it raises."""
    with mx.stream(_trap_stream()):
        yield


def enforce(monkeypatch, scratch_file):
    """Inspect every kernel that is added to the graph on Metal."""
    expect = Step.expect

    def expect_and_inspect(step, *arguments):
        expect(step, *arguments)
        # A step on a longer deferred tensor never runs. Those on its pieces are inspected.
        fits = all(size <= MAX_DIMENSION for spec in step.inputs for size in spec.shape)
        if step.device == "metal" and fits:
            with mx.stream(streams["metal"]):
                faults = _faults_in(step.kernel, step.inputs, scratch_file)
            assert not faults, f"Metal would refuse, or get wrong: {faults}"

    plans.reset()  # so that this test makes each of its steps afresh
    monkeypatch.setattr(Step, "expect", expect_and_inspect)
    for name in CPU_ONLY_LINALG:
        monkeypatch.setattr(mx.linalg, name, _only_on_cpu(getattr(mx.linalg, name)))


def _only_on_cpu(function):
    def guarded(*args, **kwargs):
        stream = kwargs.get("stream") or mx.default_stream(mx.default_device())
        assert stream == streams["cpu"], f"Metal has no {function.__name__}"
        return function(*args, **kwargs)

    return guarded


def _faults_in(kernel, specs, scratch_file):
    """Return the primitives of a kernel that Metal refuses and that are not routed to the CPU.

    MLX reports dtypes only to a callback, and streams only to a file.
    """

    def traced(_, *inputs):
        results = kernel(*inputs)
        return [results] if isinstance(results, mx.array) else list(results)

    events, inputs = [], [mx.array(0), *[mx.zeros(x.shape, x.dtype._mlx) for x in specs]]
    try:
        mx.export_function(events.append, traced, *inputs)
    except (ValueError, RuntimeError) as error:
        if "Unable to" not in str(error):  # LU and fused kernels cannot be exported
            raise
        return []
    nodes = [event for event in events if event["type"] == "primitive"]
    suspects = {node["name"] for node in nodes if any(_refusals(node))}
    if suspects:
        mx.export_function(str(scratch_file), traced, *inputs)
    faults, cpu = [], _index(streams["cpu"])
    for name in suspects:
        named = [node for node in nodes if node["name"] == name]
        indices = stream_indices(scratch_file.read_bytes(), name)
        if len(indices) != len(named):  # two exports may merge different duplicates
            indices = [cpu if cpu in indices else None] * len(named)
        on_metal = [node for node, index in zip(named, indices, strict=True) if index != cpu]
        faults += [f"{name}: {why}" for node in on_metal for why in _refusals(node)]
    return faults


def _refusals(node):
    name = node["name"]
    dtypes = [dtype for _, _, dtype in node["inputs"] + node["outputs"]]
    if mx.float64 in dtypes:
        yield "float64"
    if name in ADD_MODE and dtypes[0].size == 8:
        adds_complex = dtypes[0] == mx.complex64 and node["arguments"][0] == ADD_MODE[name]
        if not adds_complex:
            yield f"scatter of {dtypes[0]}"
    if name in ("Gather", "Scatter") and len(node["inputs"]) > MAX_INDICES + 1 + (name != "Gather"):
        yield "too many indices"
    if name in NO_COMPLEX_KERNEL and mx.complex64 in dtypes:
        yield "complex64"
    if name in WRONG_FOR_COMPLEX and mx.complex64 in dtypes:
        yield "inaccurate for complex64"
    if name == "FFT" and mx.float32 in dtypes:
        yield "a real transform mixes neighbouring rows"
    if name in ("Sort", "ArgSort", "Partition", "ArgPartition") and dtypes[0] == mx.bool_:
        yield "bool"


def _index(stream):
    return int(repr(stream).rsplit(",", 1)[1].strip(" )"))
