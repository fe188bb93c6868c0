"""Fails a test whose graph Metal would refuse, or that leaves an op on MLX's default stream."""

import contextlib
import functools
import struct
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx

from lucid._core.streams import streams

HAS_GPU = mx.metal.is_available() and mx.device_count(mx.gpu) > 0

CPU_ONLY_LINALG = [
    name for name in dir(mx.linalg) if name[0] != "_" and name not in ("norm", "cross")
]
NO_COMPLEX_KERNEL = {"ArgReduce", "ArcCosh", "ArcSinh", "ArcTanh", "Arange"}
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
    """Inspect every graph before it is evaluated, and every factorisation as it is built."""
    evaluate = mx.eval

    def inspect_then_evaluate(*arrays):
        flat = [a for each in arrays for a in (each if isinstance(each, list) else [each])]
        faults = faults_in(flat, scratch_file)
        assert not faults, f"Metal would refuse: {faults}"
        evaluate(*arrays)

    monkeypatch.setattr(mx, "eval", inspect_then_evaluate)
    for name in CPU_ONLY_LINALG:
        monkeypatch.setattr(mx.linalg, name, _only_on_cpu(getattr(mx.linalg, name)))


def _only_on_cpu(function):
    def guarded(*args, **kwargs):
        stream = kwargs.get("stream") or mx.default_stream(mx.default_device())
        assert stream == streams["cpu"], f"Metal has no {function.__name__}"
        return function(*args, **kwargs)

    return guarded


def faults_in(arrays, scratch_file):
    """Return what is wrong with the pending graph behind `arrays`."""
    faults = []
    for node, stream in _pending_nodes(arrays, scratch_file):
        if stream == _index(streams["metal"]):
            faults += [f"{node['name']}: {why}" for why in _refusals(node)]
        elif stream != _index(streams["cpu"]):
            faults.append(f"{node['name']}: on MLX's default stream")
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
    if name in ("Sort", "ArgSort", "Partition", "ArgPartition") and dtypes[0] == mx.bool_:
        yield "bool"


def _pending_nodes(arrays, scratch_file):
    """Yield each pending primitive with its stream's index.

    MLX reports dtypes only to a callback and streams only to a file, where each primitive's name
    follows its stream: three int32s, of which the first is the index.
    """
    events = []
    try:
        mx.export_function(events.append, lambda _: arrays, mx.array(0))
        mx.export_function(str(scratch_file), lambda _: arrays, mx.array(0))
    except (ValueError, RuntimeError) as error:
        if "Unable to" not in str(error):  # LU and fused kernels cannot be exported
            raise
        return
    exported, position = scratch_file.read_bytes(), 0
    for node in (event for event in events if event["type"] == "primitive"):
        name = node["name"].encode()
        position = exported.index(struct.pack("<Q", len(name)) + name, position + 1)
        yield node, struct.unpack_from("<i", exported, position - 12)[0]


def _index(stream):
    return int(repr(stream).rsplit(",", 1)[1].strip(" )"))
