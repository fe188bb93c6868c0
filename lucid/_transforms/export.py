"""Saving a traced function to a file, and running it without its source.

The file is a zip of `graph.mlxfn`, in MLX's own format, and `function.json`, which describes the
arguments, the results and the checks. `docs/lazy-evaluation.md` has the details.
"""

from __future__ import annotations

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import mlx.core as mx

from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.api.generator import default_generator
from lucid._core.api.trees import flatten, unflatten, with_attributes_of
from lucid._core.base import errors
from lucid._core.base.context import GradMode, context
from lucid._core.base.devices import CPU, as_device
from lucid._core.base.dtypes import FROM_MLX, as_dtype
from lucid._core.base.errors import (
    AutogradError,
    InvalidArgument,
    InvalidType,
    LucidError,
    TraceError,
)
from lucid._core.base.situations import UNBATCHED
from lucid._core.base.streams import lock, metal_is_emulated, on_stream, streams
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.running import read
from lucid._core.dispatch.value_checks import raise_if_faulty, require_range
from lucid._core.lazy.evaluation import admit, evaluate, to_host
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import edge_of
from lucid._files.atomic import atomic_write
from lucid._transforms.graph import Graph, performed
from lucid._transforms.python_state.hazards import Untraceable
from lucid._transforms.python_state.observer import Observer, named_roots
from lucid._transforms.trace import Check, Trace

FORMAT, VERSION = "lucid.export", 1
_GRAPH, _DESCRIPTION = "graph.mlxfn", "function.json"


@op(planned=False)
def export(fn: Callable[..., Any], example_inputs: Any, path: str | os.PathLike[str]) -> None:
    """Save `fn` so that `load_exported` can run it in a process that lacks its source.

    Outside tensors that `fn` reads, such as weights, are saved with it, and so are the Python
    values that it reads.

    Args:
        fn: A function or module that takes and returns tensors. It cannot read their values.
        example_inputs: One tensor, or a tuple of arguments. The file serves only their shapes,
            dtypes and devices.
        path: The file to write.

    Raises:
        TraceError: If `fn` reads the values of a tensor, changes an argument, an outside tensor or
            Python state, consumes an iterator, or draws from `random` or NumPy.

    Example:
        >>> weight = lucid.tensor([2.0, 3.0])
        >>> lucid.export(lambda x: x * weight, lucid.zeros(2), "scale.lucid")
        >>> lucid.load_exported("scale.lucid")(lucid.ones(2))
        tensor([2., 3.])
    """
    if context.trace is not None:
        raise TraceError("a function cannot be exported while another is being traced")
    args = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    tensors, form = flatten(args)
    trace = Trace("lucid.export", UNBATCHED)
    with GradMode(False), trace.recording():
        arguments = [trace.stand_in_for(tensor) for tensor in tensors]
        stand_ins = map(with_attributes_of, tensors, [input.stand_in for input in arguments])
        returned = _run_for_good(fn, unflatten(form, list(stand_ins)), tensors, trace)
        graph = Graph(trace, flatten(returned)[0], trace.checks)
    if any(input.was_written() or input.grad_was_set for input in trace.inputs):
        raise TraceError(
            "an exported function cannot change its arguments or outside tensors; return new "
            "tensors, and put a model in eval() mode"
        )
    keys = [effect.input for effect in trace.effects if effect.random]
    description = {
        "format": FORMAT,
        "version": VERSION,
        "device": graph.program.device._name,
        "arguments": _described(args),
        "results": _described(returned),
        "keys": len(keys),
        "checks": [_described_check(check) for check in graph.checks],
    }
    if any(not effect.random and effect.save for effect in trace.effects):
        raise TraceError("an exported function cannot seed a generator or step a scheduler")
    with performed([effect for effect in trace.effects if not effect.random]) as saved:
        saved |= {
            x: x.outside for x in trace.inputs if x.outside is not None and x not in arguments
        }
    given = [*arguments, *keys]
    # MLX writes a constant's memory as it lies, so each one is copied into plain row-major order.
    constants = {
        input: _plain_array(read(saved[input])) for input in graph.inputs if input in saved
    }

    program = graph.program
    # A loader could neither be sure of a second CPU stream, nor evaluate on the way.
    if metal_is_emulated() or program.keeps_gpu_waiting():
        program = program.on_cpu()

    def function(*arrays: mx.array) -> list[mx.array]:
        known = dict(zip(given, arrays, strict=False)) | constants
        outputs = program(*[known[input] for input in graph.inputs])
        return [outputs[place] for place in graph.places]

    examples = [input.value.array for input in given if input is not None]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, _GRAPH)
        try:
            with lock, on_stream(program.device._name):
                mx.export_function(str(scratch), function, *examples, mx.array(0))
        except (ValueError, RuntimeError) as error:
            if str(error).startswith(("[write]", "[export_function] Failed to open")):
                raise OSError(
                    f"export could not write the graph to its temporary file '{scratch}'; make "
                    f"room there, or set TMPDIR to another folder. MLX says: {error}"
                ) from error
            raise TraceError(f"MLX cannot export an op of this function: {error}") from error
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_DESCRIPTION, json.dumps(description))
            archive.write(scratch, _GRAPH)


@op(planned=False)
def load_exported(path: str | os.PathLike[str]) -> Callable[..., Any]:
    """Return the function that `export` saved. It evaluates at each call, and has no gradient.

    The file holds a program for MLX to run, so load only files that you trust.

    Raises:
        InvalidArgument: If the file is damaged, or is not one that `export` wrote.

    Example:
        >>> lucid.export(lambda x: x + 1, lucid.zeros(2), "next.lucid")
        >>> lucid.load_exported("next.lucid")(lucid.ones(2))
        tensor([2., 2.])
    """
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            description = json.loads(archive.read(_DESCRIPTION))
            if description["format"] != FORMAT:
                raise ValueError(f"its format is {description['format']!r}")
            if description["version"] > VERSION:
                raise InvalidArgument(
                    f"'{path}' has format version {description['version']}, and this Lucid reads "
                    f"up to {VERSION}; upgrade Lucid"
                )
            # Extracting tests the checksum, before MLX parses anything.
            return _Exported(description, archive.extract(_GRAPH, folder))
    except LucidError:
        raise
    except (OSError, zipfile.BadZipFile, zlib.error, *_MALFORMED) as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise
        raise InvalidArgument(
            f"'{path}' is damaged, or is not a file that lucid.export wrote: {error}"
        ) from error


_MALFORMED = (EOFError, LookupError, RuntimeError, TypeError, ValueError)


class _Exported:
    """A loaded function."""

    def __init__(self, description: dict[str, Any], graph_file: str) -> None:
        self._arguments, self._results = description["arguments"], description["results"]
        self._keys, self._checks = description["keys"], description["checks"]
        self._device = as_device(description["device"])
        with lock, on_stream("cpu"):  # MLX reads the constants on the default CPU stream
            self._function: Any = mx.import_function(graph_file)

    def __call__(self, *args: Any) -> Any:
        if context.trace is not None:
            raise TraceError("an exported function cannot be traced; call it outside")
        if streams.forked:  # MLX would put it on a stream whose thread is gone
            raise LucidError("an exported function cannot run in a forked process; use 'spawn'")
        tensors = list(_matched(self._arguments, args, "arguments"))
        if context.grad_enabled and any(map(edge_of, tensors)):
            raise AutogradError("an exported function has no gradient; detach() its arguments")
        undo = default_generator._save()
        try:
            return self._run(
                [*tensors, *[default_generator._next_key() for _ in range(self._keys)]]
            )
        except BaseException:
            undo()
            raise

    def _run(self, tensors: Sequence[Tensor]) -> Any:
        values = [read(tensor) for tensor in tensors]
        evaluate(values)
        with lock:
            arrays = self._function(*[value.array for value in values], mx.array(0))
            # The file could hold no copies, so a result may be a small or reversed part of another.
            cpu = streams["cpu"]
            arrays = [mx.contiguous(each, allow_col_major=True, stream=cpu) for each in arrays]
            try:
                mx.eval(arrays)  # now, in case their stream belongs to this thread
            except RuntimeError as error:
                raise LucidError(
                    f"MLX could not run the exported function: {error} If raw MLX ran before "
                    "Lucid used this device, call the function from the thread that it ran in"
                ) from error
            remaining = iter(arrays)
            result = _built(self._results, remaining)
            for check in self._checks:
                own = [next(remaining) for _ in range(check["values"])]
                found = [admit(a, FROM_MLX[a.dtype], CPU, None) for a in own]
                fault = partial(_check_error, check)
                if check["range"] is None:
                    raise_if_faulty(found, fault)
                else:
                    require_range(wrap(found[0]), check["range"][0], check["range"][1], fault)
        return result


def _run_for_good(
    fn: Callable[..., Any], args: Sequence[Any], examples: Sequence[Tensor], trace: Trace
) -> Any:
    """Call `fn`, and raise if its Python would do something else on another call."""
    observer = Observer(named_roots(fn, args, {}), trace, trace.undo, runs_once=True)
    try:
        returned = observer.run(lambda: fn(*args))
        observer.refuse_changes()
    except Untraceable as stop:
        raise TraceError(
            f"the function {stop.obstacle.action}, which a file cannot do; do that outside the "
            "function, and pass in what it gives as a tensor"
        ) from None
    for each in observer.watch.objects:
        is_table = isinstance(each, dict | set | frozenset) and observer.watch.has_contents_of(each)
        if is_table and not {*map(id, each)}.isdisjoint(map(id, examples)):
            raise TraceError(
                f"an example input is a key of `{observer.watch.name_of(each)}`, but a file "
                "cannot tell one tensor from another; look it up outside, or pass a clone()"
            )
    return returned


def _described(tree: Any) -> Any:
    """Return the JSON for nested arguments or results."""
    if isinstance(tree, Tensor):
        return {"tensor": [list(tree.shape), tree.dtype.name, tree.device._name]}
    if isinstance(tree, dict) and all(isinstance(key, str) for key in tree):
        return {"dict": {key: _described(each) for key, each in tree.items()}}
    if isinstance(tree, list | tuple):
        return {"list" if isinstance(tree, list) else "tuple": [_described(each) for each in tree]}
    if tree is None or isinstance(tree, bool | int | float | str):
        return {"value": tree}
    raise InvalidType(
        "arguments and results must be tensors, numbers, strings or None, in lists, tuples and "
        f"dicts with string keys; got {describe(tree)}"
    )


def _matched(expected: dict[str, Any], given: Any, place: str) -> Iterator[Tensor]:
    """Yield the tensors among the arguments, in the order of the export."""
    ((kind, inner),) = expected.items()
    if kind == "dict" and isinstance(given, dict) and given.keys() == inner.keys():
        for key, each in inner.items():
            yield from _matched(each, given[key], f"{place}[{key!r}]")
    elif kind in ("list", "tuple") and isinstance(given, list | tuple) and len(given) == len(inner):
        for position, each in enumerate(inner):
            yield from _matched(each, given[position], f"{place}[{position}]")
    elif isinstance(given, dict | list | tuple) or _described(given) != expected:
        raise InvalidArgument(
            f"this function was exported with {place} as {_summary(expected)}, "
            f"got {_summary(_described(given))}"
        )
    elif kind == "tensor":
        yield given


def _summary(description: dict[str, Any]) -> str:
    ((kind, inner),) = description.items()
    if kind == "tensor":
        return f"a tensor of shape {tuple(inner[0])} and dtype {inner[1]} on '{inner[2]}'"
    if kind == "value":
        return repr(inner)
    return f"a dict of {list(inner)}" if kind == "dict" else f"a sequence of {len(inner)}"


def _built(description: dict[str, Any], arrays: Iterator[mx.array]) -> Any:
    ((kind, inner),) = description.items()
    if kind == "tensor":
        return wrap(admit(next(arrays), as_dtype(inner[1]), as_device(inner[2]), None))
    if kind == "dict":
        return {key: _built(each, arrays) for key, each in inner.items()}
    if kind == "value":
        return inner
    return (list if kind == "list" else tuple)([_built(each, arrays) for each in inner])


def _described_check(check: Check) -> dict[str, Any]:
    """Return the JSON for a check. In its message, `<0>` stands for the first detail found."""
    count = 1 if check.allowed else len(check.values) - 1
    try:
        error = check.error(*[f"<{number}>" for number in range(count)])
        message = str(error.args[0])
    except (TypeError, ValueError, LookupError):  # the message computes with its details
        error, message = check.error(*[0] * count), "the input failed a check"
    fields = {"error": type(error).__name__, "op": error.op, "message": message}
    return {"values": len(check.values), "range": check.allowed, **fields}


def _check_error(check: dict[str, Any], *details: object) -> LucidError:
    message = check["message"]
    for number, detail in enumerate(details):
        message = message.replace(f"<{number}>", str(detail))
    error = _ERRORS.get(check["error"], LucidError)(message)
    error.op = check["op"]
    return error


_ERRORS = {
    name: each
    for name, each in vars(errors).items()
    if isinstance(each, type) and issubclass(each, LucidError)
}


def _plain_array(value: Value) -> mx.array:
    return read(from_host(to_host(value), value.spec.dtype, CPU)).array
