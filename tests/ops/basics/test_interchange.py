import gc
import operator
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.dtypes import BY_NAME
from tests.support.peers import peer
from tests.support.table import Case, Fails, T, table_test

CASES = [
    Case("from_dlpack", np.arange(6, dtype="float32").reshape(2, 3).T),
    Fails("from_dlpack", [1], error=TypeError, match="__dlpack__"),
    Fails("from_dlpack", np.ones(2), copy=False, error=BufferError, match="copy=False"),
    Fails("from_dlpack", np.array([1j]), error=TypeError, match="complex128"),
    Fails("from_mlx", T(2), error=TypeError, match="mlx.core.array"),
]

test_table = table_test(CASES)

LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "expanded": lambda x: x[0, :, None].expand(3, 4),
    "empty": lambda x: x[:0],
    "0-d": lambda x: x[1, 2],
}


def samples(device):
    for name in BY_NAME:
        if name != "float64" or device == "cpu":
            for layout in LAYOUTS.values():
                yield layout(lucid.arange(6).reshape(2, 3).to(name))


def exported_name(tensor):
    return "int8" if tensor.dtype is lucid.int4 else tensor.dtype.name


class Producer:
    """An array of some other library, which speaks nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def address(array):
    return np.asarray(array).ctypes.data


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_dlpack_goes_both_ways(device, library):
    xp = peer(library)
    for tensor in samples(device):
        if library == "numpy" and tensor.dtype is lucid.bfloat16:
            continue
        want = (tensor.tolist(), tensor.shape, exported_name(tensor))
        theirs = xp.from_dlpack(tensor)
        assert (theirs.tolist(), theirs.shape, str(theirs.dtype).removeprefix("torch.")) == want
        imports = [lucid.from_dlpack(theirs), lucid.from_dlpack(Producer(theirs))]
        imports.append(lucid.tensor(Producer(theirs), device="cpu"))
        theirs[...] = 0
        assert tensor.tolist() == want[0]
        for back in imports:
            assert (back.tolist(), back.shape, back.dtype.name) == want
            assert back.device == "cpu"


def test_dlpack_import_follows_strides_and_lazy_signs():
    torch = peer("torch")
    halves = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
    strided = [np.arange(6)[::-2], np.broadcast_to(np.arange(2), (3, 2)), halves.T[1:]]
    for given in [*strided, halves[0].expand(2, 3)]:
        assert lucid.from_dlpack(Producer(given)).tolist() == given.tolist()
    conjugated = torch.tensor([1 + 2j]).conj()
    assert lucid.from_dlpack(conjugated).tolist() == [1 - 2j]
    assert lucid.from_dlpack(conjugated.imag).tolist() == [-2]
    with pytest.raises(TypeError, match="dtype that Lucid lacks"):
        lucid.from_dlpack(Producer(halves.to(torch.float8_e5m2)))
    with pytest.raises(ValueError, match="cannot be read"):
        lucid.from_dlpack(Producer(conjugated))


def test_from_dlpack_shares_a_tensor_only_when_asked(device):
    tensor = lucid.zeros(2)
    copied, shared = lucid.from_dlpack(tensor), lucid.from_dlpack(tensor, copy=False)
    tensor += 1
    assert (copied.tolist(), shared.tolist(), copied.device) == ([0, 0], [1, 1], device)
    with pytest.raises(BufferError, match="two devices"):
        lucid.from_dlpack(tensor, device="metal" if device == "cpu" else "cpu", copy=False)


def test_an_export_without_a_copy_is_read_only_and_stays_valid(device):
    tensor = lucid.arange(100_000.0)
    shared = np.from_dlpack(tensor, copy=False)
    assert address(shared) == address(tensor) and not shared.flags.writeable
    tensor += 1
    tensor.eval()
    del tensor
    gc.collect()
    mx.clear_cache()
    np.testing.assert_array_equal(shared, np.arange(100_000))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_shares_what_it_can_and_never_aborts(device, dtype):
    torch = peer("torch")
    tensor = lucid.arange(4, dtype=dtype)
    first, second = (torch.from_dlpack(tensor, copy=False) for _ in range(2))
    assert first.data_ptr() == second.data_ptr() and first.tolist() == [0, 1, 2, 3]
    with mx.stream(mx.new_stream(mx.cpu)):
        backwards = tensor.to_mlx()[::-1]
    backwards.tolist()
    assert torch.from_dlpack(lucid.from_mlx(backwards)).tolist() == [3, 2, 1, 0]
    with pytest.raises(BufferError, match="reversed"):
        torch.from_dlpack(lucid.from_mlx(backwards), copy=False)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"dl_device": (2, 0)}, BufferError),
        ({"copy": False}, BufferError),
        ({"stream": 1}, ValueError),
    ],
)
def test_an_export_that_cannot_be_made_raises(options, error):
    with pytest.raises(error, match="__dlpack__"):
        lucid.ones(2).__dlpack__(**options)


def test_mlx_goes_both_ways(device):
    for tensor in samples(device):
        array = tensor.to_mlx()
        back = lucid.from_mlx(array)
        assert array.tolist() == back.tolist() == tensor.tolist()
        assert (back.shape, back.dtype.name) == (tensor.shape, exported_name(tensor))
        assert back.device == device


def test_mlx_shares_memory_but_not_writes():
    array = mx.arange(1000.0)
    tensor = lucid.from_mlx(array)
    again = tensor.to_mlx()
    assert address(array) == address(tensor) == address(again)
    array[0] = 7
    again += 1
    mx.eval(array, again)
    assert tensor[:2].tolist() == [0, 1]
    kept = tensor.to_mlx()
    tensor[1] = 9
    tensor.eval()
    assert [each[:2].tolist() for each in (array, again, kept)] == [[7, 1], [1, 2], [0, 1]]


def test_mlx_arrays_cross_threads_both_ways():
    with ThreadPoolExecutor(1) as other:
        tensor = other.submit(lambda: lucid.from_mlx(mx.arange(3) * 2)).result()
        array = (tensor + 1).to_mlx()
        assert other.submit(lambda: (array * 2).tolist()).result() == [2, 6, 10]


@pytest.mark.parametrize("take", [lucid.from_mlx, lucid.from_dlpack, lucid.tensor])
def test_a_pending_mlx_failure_is_raised_on_import(take):
    with pytest.raises(lucid.LucidError):
        take(mx.linalg.inv(mx.array([[1.0, 2], [2, 4]]), stream=mx.cpu))


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne matmul"


@pytest.mark.parametrize("name", BINARY.split())
def test_numpy_operands_give_tensors(device, name):
    function, values = getattr(operator, name), np.array([[1, 2], [3, 2]], "int32")
    tensor = lucid.tensor(values)
    for other in [values.T] if name == "matmul" else [values.T, np.int32(2), np.array(2, "int32")]:
        for got, want in [
            (function(other, tensor), function(other, values)),
            (function(tensor, other), function(values, other)),
        ]:
            assert isinstance(got, lucid.Tensor) and got.device == device
            np.testing.assert_allclose(got.numpy(), want, rtol=1e-6)


def test_gradients_flow_past_numpy_operands(device):
    tensor = lucid.ones(2, requires_grad=True)
    (np.float64(2) * (np.array([1, 3], "float32") * tensor)).sum().backward()
    assert tensor.grad.tolist() == [2, 6]


NUMPY_CALLS = {
    "ufunc": np.sin,
    "binary ufunc": lambda x: np.maximum(x, 2),
    "ufunc method": np.add.reduce,
    "concatenate": lambda x: np.concatenate([x, x]),
    "array of rows": lambda x: np.array([x[0], x[1]]),
    "array of elements": lambda x: np.array([x[0, 0], x[1, 1]]),
    "norm": np.linalg.norm,
    "where": lambda x: np.where(x > 2, x, 0),
    "index": lambda x: np.arange(6).reshape(2, 3)[x > 2],
    "clip": lambda x: np.clip(x, 2, 4),
    "reshape": lambda x: np.reshape(x, (3, 2)),
    "repeat": lambda x: np.repeat(x, 2),
    "take": lambda x: np.take(x, [1, 0], axis=1),
    "sum over an axis": lambda x: np.sum(x, axis=0, keepdims=True),
    "max over an axis": lambda x: np.max(x, axis=1),
    **{
        name: getattr(np, name)
        for name in (
            *("sum", "mean", "prod", "std", "var", "min", "max", "any", "all", "median"),
            *("argmax", "argsort", "sort", "cumsum", "round", "squeeze", "transpose", "nonzero"),
            *("shape", "ndim", "size", "unique", "ravel", "zeros_like", "real"),
        )
    },
}


@pytest.mark.parametrize("name", NUMPY_CALLS)
def test_numpy_functions_give_numpys_answers(name):
    values = np.array([[1, 5, 2], [4, 0, 3]], "float32")
    got, want = NUMPY_CALLS[name](lucid.tensor(values)), NUMPY_CALLS[name](values)
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_pandas_takes_tensors(device):
    pandas = peer("pandas")
    table = lucid.arange(6.0).reshape(3, 2)
    frame = pandas.DataFrame(table, columns=["a", "b"])
    frame["c"] = table[:, 0] * 2
    assert frame.to_numpy().tolist() == [[0, 1, 0], [2, 3, 4], [4, 5, 8]]
    series = pandas.Series(table[:, 1])
    assert {*frame.dtypes, series.dtype, *pandas.DataFrame({"a": table[0]}).dtypes} == {
        np.dtype("f4")
    }
    frame.loc[0, "a"] = 9
    assert table[0].tolist() == [0, 1]


def test_matplotlib_draws_tensors_as_it_draws_arrays(device):
    figures, agg = peer("matplotlib.figure"), peer("matplotlib.backends.backend_agg")

    def draw(x, image):
        figure = figures.Figure(figsize=(3, 2), dpi=40)
        axes = figure.subplots(2, 3).flat
        axes[0].plot(x, x * x)
        axes[1].scatter(x, x, c=x)
        axes[2].imshow(image)
        axes[3].hist(x)
        axes[4].bar(x, x)
        axes[5].contourf(image)
        canvas = agg.FigureCanvasAgg(figure)
        canvas.draw()
        return bytes(canvas.buffer_rgba())

    x, image = lucid.arange(5.0, requires_grad=True), lucid.rand(4, 4)
    assert draw(x, image) == draw(x.numpy(), image.numpy())
