"""Every case of the op tables gives under `compile`, `export` and `vmap` what it gives alone."""

import os

import pytest

import lucid
from lucid.nn import functional as F
from tests.support import replayed
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.replayed import (
    as_function,
    assert_same,
    first_of_each_kind,
    inside_a_larger_base,
    looks_at_values,
    runs_backwards,
    tensor_specs,
)

pytestmark = pytest.mark.usefixtures("unfused")

CASES = [case for case in replayed.CASES if tensor_specs(case)]
TRACEABLE = [case for case in replayed.CASES if not looks_at_values(case)]


def writes_to_its_weight(case):
    return case.op == "nn.functional.embedding" and (
        "max_norm" in case.kwargs or len(case.args) > 3
    )


def needs_float64(case):
    return str(case.kwargs.get("dtype")) == "float64" or case.options.dtypes == ("float64",)


def seeded(function, *tensors):
    lucid.manual_seed(0)
    return function(*tensors)


def accepted(case, dtypes, function):
    """Yield inputs, and the eager results, for each dtype that the op takes. There must be one."""
    count = 0
    for dtype in dtypes:
        try:
            tensors = case.tensors(lucid, dtype, 0)
            expected = seeded(function, *tensors)
        except lucid.LucidError:
            continue
        count += 1
        yield dtype, tensors, expected
    assert count


def assert_as_compact(results, eager):
    for got, want in zip(results, eager, strict=True):
        assert runs_backwards(want) or not runs_backwards(got)


def check_mapped(function, samples, dims, expected):
    """`expected` is what the function gives for the first sample."""
    columns = [
        column if dim == 0 else [column[0]] * len(samples)
        for column, dim in zip(zip(*samples, strict=True), dims, strict=True)
    ]
    batch = [lucid.stack(x) if dim == 0 else x[0] for x, dim in zip(columns, dims, strict=True)]
    _, *later = zip(*columns, strict=True)
    try:
        one_by_one = [expected, *[seeded(function, *sample) for sample in later]]
    except (ZeroDivisionError, lucid.linalg.LinAlgError):  # a later sample happens to be invalid
        return
    results = seeded(lucid.func.vmap(function, dims, randomness="same"), *batch)
    assert_same(results, [lucid.stack(each) for each in zip(*one_by_one, strict=True)])
    assert_as_compact(results, expected)


def check_exported(function, tensors, expected, path):
    lucid.export(function, tensors, path)
    results = seeded(lucid.load_exported(path), *tensors)
    assert_same(results, expected)
    assert [x.device for x in results] == [x.device for x in expected]
    assert_as_compact(results, expected)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("exports") / "function"


@pytest.mark.parametrize("case", [x for x in CASES if looks_at_values(x)], ids=repr)
def test_only_what_looks_at_values_is_refused(case, path):
    function = as_function(case, lucid.clone)
    _, tensors, _ = next(accepted(case, case.options.dtypes, function))
    for transformed in (lucid.compile(function), lambda *x: lucid.export(function, x, path)):
        with pytest.raises(lucid.TraceError, match="needs the values"):
            transformed(*tensors)


@pytest.mark.filterwarnings("ignore:.*returns (a view of|views that overlap)")
@pytest.mark.parametrize("case", [x for x in TRACEABLE if tensor_specs(x)], ids=repr)
def test_compile_and_vmap_change_nothing(case, loops):
    """The first dtype that the op takes is checked; LUCID_TEST_EXAMPLES asks for all of them."""
    function = as_function(case, lucid.clone if writes_to_its_weight(case) else lambda x: x)
    for dtype, tensors, expected in accepted(case, case.options.dtypes, function):
        assert_same(seeded(lucid.compile(function), *tensors), expected)
        samples = [tensors, *[case.tensors(lucid, dtype, seed) for seed in (1, 2)]]
        count = len(tensors)
        patterns = {(0,) * count} | {
            tuple(0 if i == k else None for i in range(count)) for k in range(count)
        }
        for dims in patterns if expected else ():
            check_mapped(function, samples, dims, expected)
        if "LUCID_TEST_EXAMPLES" not in os.environ:
            break
    assert not loops


@pytest.mark.parametrize("dims", [(0, 0), (0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(
    ("convolve", "images", "filters"),
    [
        (F.conv2d, (2, 4, 6, 5), (6, 2, 3, 2)),
        (F.conv_transpose2d, (2, 4, 3, 5), (4, 3, 3, 2)),
        (F.conv1d, (1, 4, 210), (2, 2, 67)),
        (F.conv_transpose1d, (1, 2, 70), (2, 2, 67)),
    ],
)
def test_a_convolution_and_its_gradients_batch(
    convolve, images, filters, on_gpu, dims, loops, request
):
    def both_passes(*leaves):
        result, pull = lucid.func.vjp(lambda x, w: convolve(x, w, stride=2, groups=2), *leaves)
        return [result, *pull(result)]

    if on_gpu:
        request.getfixturevalue("as_on_gpu")
    samples = [[lucid.randint(-2, 3, each).float() for each in (images, filters)] for _ in range(3)]
    check_mapped(both_passes, samples, dims, both_passes(*samples[0]))
    assert not loops


@pytest.mark.parametrize("case", [x for x in TRACEABLE if tensor_specs(x)], ids=repr)
def test_vmap_on_the_routes_of_large_tensors(case, lowered, loops):
    function = as_function(case, inside_a_larger_base)
    for dtype, tensors, expected in accepted(case, first_of_each_kind(case), function):
        if expected:
            samples = [tensors, case.tensors(lucid, dtype, 1)]
            check_mapped(function, samples, (0,) * len(tensors), expected)
    assert not loops


@pytest.mark.parametrize("case", TRACEABLE, ids=repr)
def test_export(case, path):
    function = as_function(case, lucid.clone)
    for _, tensors, expected in accepted(case, first_of_each_kind(case), function):
        check_exported(function, tensors, expected, path)


@pytest.mark.parametrize("case", TRACEABLE, ids=repr)
@pytest.mark.parametrize("on", ["cpu", "metal"])
def test_export_on_the_routes_of_large_tensors(case, on, lowered, path):
    function = as_function(case, inside_a_larger_base)
    with lucid.device(on):
        if on == "metal" and needs_float64(case):
            with pytest.raises(lucid.InvalidType, match="float64"):
                lucid.export(function, case.tensors(lucid, "float64", 0), path)
            return
        _, tensors, expected = next(accepted(case, case.options.dtypes, function))
        check_exported(function, tensors, expected, path)
