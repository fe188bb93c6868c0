"""The ops of the tests' op table whose peak memory grows faster than PyTorch's.

Each case is stretched step by step, along each length that it mentions and along all at once, and
run forward and backward. The largest size is compared with the one two steps before. Lucid's peak
is that of MLX's allocator, and PyTorch's that of its profiler.

Some ops work a block at a time. Their blocks are made small, or these sizes would not fill one.
"""

import argparse
import copy
import math
import os
import sys
import warnings
from contextlib import ExitStack
from fnmatch import fnmatch
from itertools import accumulate
from typing import NamedTuple
from unittest.mock import patch

import mlx.core as mx
import numpy as np
import torch

import lucid
from tests.support.table import Data, Fails, T, every_case, flat

ELEMENTS = 2**14  # stretching ends once an input is this large,
BUDGET = 2**27  # or if the next step is likely to need more bytes than this
STEP = 4  # by how much one step multiplies the largest input
SLACK = 2.5  # a finding grows this many times faster than PyTorch's peak, and ends so much larger
NEGLIGIBLE = 2**18  # bytes
REPEATS = 5  # MLX allocates ahead of its kernels, so a peak varies with their timing
PASSES = ("forward", "backward")
SMALL_BLOCKS = {
    "lucid._ops.linalg.distances._DIFFERENCES_AT_ONCE": 2**12,
    "lucid.nn.functional._convolution_kernels._TILE_BYTES": 2**12,
    "lucid.nn.functional._convolution_kernels._GPU_TILE_BYTES": 2**12,
}


class Finding(NamedTuple):
    """A stretched case, and the bytes that each library needs for it at the two sizes."""

    case: str
    direction: str
    lucid: list
    pytorch: list


def stretched(case, lengths, factor, numbers):
    """Return a case with dimensions of these lengths, and perhaps such numbers, multiplied."""

    def grow(spec):
        if isinstance(spec, list | tuple):
            return type(spec)(map(grow, spec))
        if isinstance(spec, T):
            shape = [size * factor if size in lengths else size for size in spec.shape]
            return T(*shape, low=spec.low, high=spec.high, dtype=spec.dtype)
        if isinstance(spec, Data):
            repeats = [factor if size in lengths else 1 for size in spec.data.shape]
            return Data(np.tile(spec.data, repeats), spec.dtype)
        return spec * factor if numbers and type(spec) is int and spec in lengths else spec

    result = copy.copy(case)
    result.args = grow(case.args)
    result.kwargs = {name: grow(value) for name, value in case.kwargs.items()}
    return result


def ladders_of(case, elements):
    """Yield the case at growing sizes, once for each way to stretch it."""
    arguments = flat([case.args, list(case.kwargs.values())])
    shapes = [x.shape if isinstance(x, T) else x.data.shape for x in arguments if _is_tensor(x)]
    sizes = {size for shape in shapes for size in shape if 1 < size < elements}
    numbers = {each for each in arguments if type(each) is int and 1 < each < elements}
    choices = [{each} for each in sorted(sizes | numbers)]
    for lengths in choices + [sizes | numbers] * (len(choices) > 1):
        affected = [shape for shape in shapes if lengths & {*shape}] or [(max(lengths),) * 2]
        power = max(sum(size in lengths for size in shape) for shape in affected)
        factors, start = [1], max(1, *map(math.prod, affected))
        while start * factors[-1] ** power < elements:
            factors.append(math.ceil(factors[-1] * STEP ** (1 / power)))
        for with_numbers in [False] * bool(lengths & sizes) + [True] * bool(lengths & numbers):
            yield [stretched(case, lengths, factor, with_numbers) for factor in factors]


def _is_tensor(argument):
    return isinstance(argument, T | Data)


def _inputs(xp, case):
    tensors = case.tensors(xp, next(iter(case.options.dtypes)), seed=0)
    for each in tensors:
        if case.options.grad and (each.is_floating_point() or each.is_complex()):
            each.requires_grad_()
    return tensors


def _run(xp, case, inputs, direction):
    results = [each for each in flat(case.call_with(xp, inputs)) if isinstance(each, xp.Tensor)]
    outputs = [each for each in results if each.requires_grad]
    leaves = [each for each in inputs if each.requires_grad]
    if direction == "forward" or not outputs or not leaves:
        return results
    return xp.autograd.grad(outputs, leaves, [*map(xp.ones_like, outputs)], allow_unused=True)


def lucid_peak(case, direction):
    """Return the most bytes that Lucid holds at once, the inputs included."""
    inputs = _inputs(lucid, case)
    lucid.eval(inputs)
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    lucid.eval(_run(lucid, case, inputs, direction))
    return max(0, mx.get_peak_memory() - before) + sum(each.nbytes for each in inputs)


def pytorch_peak(case, direction):
    """Return the same for PyTorch."""
    inputs = _inputs(torch, case)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        _run(torch, case, inputs, direction)
    changes = [each for each in profile.kineto_results.events() if each.name() == "[memory]"]
    held = accumulate(each.nbytes() for each in sorted(changes, key=lambda each: each.start_ns()))
    return max(held, default=0) + sum(each.nbytes for each in inputs)


def compare(ladder, direction):
    """Return a finding if Lucid's peak grows faster than PyTorch's at the top of a ladder."""
    peaks = []
    for case in ladder:
        peaks.append(lucid_peak(case, direction))
        if len(peaks) > 1 and peaks[-1] * _growth(peaks[-2:]) > BUDGET:
            break
    rungs = max(len(peaks) - 3, 0), len(peaks) - 1
    small, large = pair = [ladder[each] for each in rungs]
    ours = [peaks[each] for each in rungs]
    inputs = [sum(x.nbytes for x in _inputs(lucid, each)) for each in pair]
    if ours[1] < NEGLIGIBLE or _growth(ours) <= SLACK * _growth(inputs):
        return None
    theirs = [pytorch_peak(each, direction) for each in pair]
    for _ in range(REPEATS):
        if ours[1] <= SLACK * theirs[1] or _growth(ours) <= SLACK * _growth(theirs):
            return None
        ours = [
            max(ours[0], lucid_peak(small, direction)),
            min(ours[1], lucid_peak(large, direction)),
        ]
    return Finding(repr(large), direction, ours, theirs)


def _growth(peaks):
    return peaks[1] / max(peaks[0], 1)


def sweep(cases, elements=ELEMENTS):
    """Return the findings, the ops that were measured, and the number of stretched cases."""
    findings, measured, count = [], set(), 0
    for case in cases:
        for ladder in ladders_of(case, elements):
            for direction in PASSES if case.options.grad else PASSES[:1]:
                try:
                    finding = compare(ladder, direction)
                except lucid.OutOfMemory:
                    finding = Finding(repr(ladder[-1]), direction, [math.inf], [])
                except (RuntimeError, ValueError, TypeError, IndexError, AssertionError):
                    break  # stretched this way, the arguments no longer fit each other
                measured.add(case.op)
                count += direction == "forward"
                if finding:
                    findings.append(finding)
                    break
    return findings, measured, count


def _mebibytes(peaks):
    return " to ".join(f"{each / 2**20:.2f}" for each in peaks)


def main(arguments=None):
    """Print the findings, and return whether there are any."""
    parser = argparse.ArgumentParser("python -m benchmarks.op_memory", description=__doc__)
    add = parser.add_argument
    add("--ops", nargs="+", default=["*"], metavar="NAME", help="names, or patterns like 'nn.*'")
    add("--device", default="cpu", help="cpu (default) or metal")
    add("--dtype", help="take the cases that have this dtype, in it, and not each in its first")
    add("--elements", type=int, default=ELEMENTS, help=f"the largest input (default: {ELEMENTS})")
    options = parser.parse_args(arguments)
    cases = [
        case
        for case in every_case()
        if not isinstance(case, Fails) and any(fnmatch(case.op, each) for each in options.ops)
    ]
    if options.dtype:
        cases = [
            x.using(dtypes=[options.dtype]) for x in cases if options.dtype in x.options.dtypes
        ]
    if not cases:
        parser.error(f"no op of the table matches {' or '.join(options.ops)}")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    with (
        warnings.catch_warnings(action="ignore"),
        lucid.device(options.device),
        ExitStack() as undo,
    ):
        for name, size in SMALL_BLOCKS.items():
            undo.enter_context(patch(name, size))
        findings, measured, count = sweep(cases, options.elements)
    print(f"{len(findings)} of {count} stretched cases of {len(measured)} ops grow too fast.")
    for case, direction, ours, theirs in findings:
        print(f"{case} {direction}: {_mebibytes(ours)} MiB, PyTorch {_mebibytes(theirs)}")
    if left_out := sorted({case.op for case in cases} - measured):
        print(f"No case could be stretched of: {' '.join(left_out)}")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
