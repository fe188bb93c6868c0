"""Looking at what MLX is asked to evaluate, and holding that to Metal's rules."""

import io
import re
import struct

import mlx.core as mx

from lucid._core.base.streams import streams


def pending_ops(arrays):
    """Return the names of the primitives that are not yet queued behind arrays."""
    drawing = io.StringIO()
    mx.export_to_dot(drawing, *arrays)
    return re.findall(r'label ="([^"]+)"', drawing.getvalue())


def watch_evaluations(monkeypatch, watcher):
    """Call `watcher(name, arrays)` before each `mx.eval` and `mx.async_eval`."""
    for name, evaluate in (("eval", mx.eval), ("async_eval", mx.async_eval)):

        def watched(*arguments, name=name, evaluate=evaluate):
            arrays = [x for each in arguments for x in (each if type(each) is list else [each])]
            watcher(name, arrays)
            return evaluate(*arguments)

        monkeypatch.setattr(mx, name, watched)


def forbid_float64_joins(monkeypatch, scratch_file):
    """MLX joins arrays on the stream of the first pending one, and the GPU's refuses float64."""

    def check(_, arrays):
        if len(arrays) > 1 and any(array.dtype == mx.float64 for array in arrays):
            first = next((array for array in arrays if pending_ops([array])), None)
            if first is not None and first.dtype != mx.float64:
                assert not _ends_on_metal(first, scratch_file), "float64 is joined on the GPU"

    watch_evaluations(monkeypatch, check)


def _ends_on_metal(array, scratch_file):
    events, trace = [], lambda _: [array]
    mx.export_function(events.append, trace, mx.array(0))
    name = [event["name"] for event in events if event["type"] == "primitive"][-1:]
    if not name:  # only a node that relabels its input, which an export leaves out
        return False
    mx.export_function(str(scratch_file), trace, mx.array(0))
    index = stream_indices(scratch_file.read_bytes(), name[0])[-1]
    return repr(streams["metal"]).endswith(f" {index})")


def stream_indices(export, name):
    """In an export, a primitive's name follows its stream: three int32s, the index first."""
    places = re.finditer(re.escape(struct.pack("<Q", len(name)) + name.encode()), export)
    return [struct.unpack_from("<I", export, each.start() - 12)[0] for each in places]
