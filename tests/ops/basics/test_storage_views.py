import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import Case, Fails, T, assert_matches, table_test

FLOAT = ("float32",)


def on_a_copy(name, *arguments):
    """A traced function may ask about the storage of its own tensors only."""

    def call(xp, x):
        rows = x.contiguous().clone()[1:]
        return getattr(xp if hasattr(xp, name) else xp.Tensor, name)(rows, *arguments)

    return Case(name, T(4, 2)).using(call=call, dtypes=FLOAT, variants=())


CASES = [
    on_a_copy("as_strided", (2, 3), (1, 2)),
    on_a_copy("storage_offset"),
    on_a_copy("view_as_complex"),
    Case("view_as_real", T(2, 3)).using(dtypes=("complex64",), variants=("strided", "0-d")),
    Fails("as_strided", T(4), (2, 2), (2, 2), match="storage of 5"),
    Fails("as_strided", T(4), (2,), (-1,), 3, match="negative"),
    Fails("as_strided", T(4), (2,), (1, 1), match="a stride for each"),
    Fails("view_as_real", T(4), error=TypeError, match="complex"),
    Fails("view_as_complex", T(2, 3), match="size 2"),
    Fails("view_as_complex", T(2, dtype="float16"), error=TypeError, match="float32"),
]

test_against_pytorch = table_test(CASES)


def test_any_strides_read_write_and_differentiate_as_in_pytorch(device):
    torch, rng = peer("torch"), np.random.default_rng(0)
    inputs = [lambda x: x, lambda x: x[1:].mT, lambda x: x[1:].expand(2, 2, 4, 6)]

    def run(xp, pick, size, stride, offset):
        leaf = xp.arange(72.0).reshape(3, 4, 6).requires_grad_()
        base = leaf.clone()
        view = pick(base).as_strided(size, stride, offset)
        results = [view.clone(), *xp.autograd.grad((view**2).sum(), leaf, retain_graph=True)]
        if len(set(view.flatten().tolist())) == view.numel():
            view.mul_(-2)
            results += [base, *xp.autograd.grad((base**2).sum(), leaf)]
        return results

    for trial in range(60):
        size, stride = rng.integers([[1], [0]], [[4], [8]], (2, trial % 4)).tolist()
        call = inputs[trial % 3], size, stride, int(rng.integers(24, 30)) if trial % 5 else None
        assert_matches(run(lucid, *call), run(torch, *call), 1e-6, what=str(call))


@pytest.mark.parametrize("step", [1, 2])
def test_elements_outside_the_input_can_be_read_but_get_no_gradient(step, device):
    part = lucid.arange(6.0).requires_grad_()[:3:step]
    assert part.detach().as_strided((4,), (1,)).tolist() == [0, 1, 2, 3]
    with pytest.raises(lucid.AutogradError, match="not in this tensor"):
        part.as_strided((4,), (1,))


def test_a_traced_function_cannot_see_the_storage_of_its_argument():
    with pytest.raises(lucid.TraceError, match="clone"):
        lucid.compile(lambda x: x.detach().as_strided((2,), (1,)))(lucid.arange(6)[::2])


def test_an_offset_that_is_not_evaluated_yet_counts(device):
    x = lucid.arange(12).reshape(4, 3)
    row = x[(x[:, 0] == 6).int().argmax()]
    assert row.storage_offset() == 6
    assert row.as_strided((2,), (4,)).tolist() == [6, 10]


def test_a_part_of_complex_numbers_has_no_storage_positions():
    with pytest.raises(lucid.InvalidArgument, match="view_as_real"):
        lucid.tensor([1j, 2j]).imag.as_strided((2,), (1,))


def test_pairs_and_complex_numbers_see_each_others_writes(device):
    pairs = lucid.zeros(3, 2)
    numbers = lucid.view_as_complex(pairs[1:])
    numbers[0] = 1 + 2j
    pairs[2, 1] = 3
    lucid.view_as_real(numbers)[1, 0] = 4
    assert pairs.tolist() == [[0, 0], [1, 2], [4, 3]]
    assert numbers.tolist() == [1 + 2j, 4 + 3j]


def test_a_write_that_cannot_be_recorded_raises(device):
    numbers = lucid.view_as_complex(lucid.ones(2, 2, requires_grad=True) * 2)
    with pytest.raises(lucid.AutogradError, match="cannot be recorded"):
        numbers[0] = 0


@pytest.mark.parametrize(("name", "dtype"), [("real", "complex64"), ("complex", "float32")])
def test_the_gradient_follows_a_later_write_to_the_base(name, dtype, device):
    def run(xp):
        leaf = xp.arange(6.0).reshape(3, 2).to(getattr(xp, dtype)).requires_grad_()
        base = leaf * 2
        view = getattr(xp, f"view_as_{name}")(base[1:])
        base.mul_(leaf + 1)
        return xp.autograd.grad((view + 1).abs().sum() + (view[1:] * (2 + 1j)).real.sum(), leaf)

    assert_matches(run(lucid), run(peer("torch")), 1e-5)


def test_a_checkpoint_replays_these_views(device):
    def function(x):
        return lucid.view_as_real(lucid.view_as_complex(x * 2).exp()).sin().sum()

    x = lucid.arange(6.0).reshape(3, 2) / 4
    replayed = lucid.func.grad(lambda x: lucid.utils.checkpoint.checkpoint(function, x))(x)
    assert lucid.allclose(replayed, lucid.func.grad(function)(x))


def test_a_rotation_by_complex_numbers_has_its_gradient_under_compile(device, unfused):
    def rotated(x):
        return lucid.view_as_real(lucid.view_as_complex(x) * 1j)

    x = lucid.ones(3, 2, requires_grad=True)
    lucid.compile(rotated)(x).backward(lucid.tensor([[1.0, 2.0]] * 3))
    assert x.grad.tolist() == [[2, -1]] * 3
