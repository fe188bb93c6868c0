import copy
import pickle

import pytest

import lucid
from lucid._core.base import dtypes

VALUES = {"float64": [1e300, 0.1], "bfloat16": [1e38, -0.0], "uint64": [2**64 - 1, 0]}


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
@pytest.mark.parametrize("duplicate", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_every_dtype_comes_back_exactly(dtype, duplicate):
    x = lucid.tensor(VALUES.get(dtype.name, [1, 0]), dtype=dtype)[None, ::-1]
    twin = duplicate(x)
    assert (twin.dtype, repr(twin.tolist())) == (dtype, repr(x.tolist()))
    twin.fill_(1)
    assert x[0, 0].item() != 1


def test_device_requires_grad_and_attributes_are_kept(device):
    x = lucid.ones(2, requires_grad=True)
    x.note = "kept"
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        twin.sum().backward()
        assert (twin.device, twin.grad.tolist(), twin.note, x.grad) == (
            device,
            [1, 1],
            "kept",
            None,
        )


def test_deep_copies_are_lazy_and_keep_gradients_and_aliasing(evaluations):
    x = lucid.zeros(3, requires_grad=True)
    x.sum().backward()
    twin, view = copy.deepcopy([x, x.detach()[1:]])
    view += 1
    assert not evaluations
    assert (x.tolist(), twin.tolist(), twin.grad.tolist()) == ([0] * 3, [0, 1, 1], [1] * 3)
    with pytest.raises(lucid.AutogradError, match="detach"):
        copy.deepcopy(x * 2)


def test_generators_pickle():
    generator = lucid.Generator().manual_seed(3)
    twin = pickle.loads(pickle.dumps(generator))
    assert lucid.rand(2, generator=twin).tolist() == lucid.rand(2, generator=generator).tolist()
