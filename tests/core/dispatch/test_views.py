"""Views and writes against NumPy and, with gradients, against PyTorch."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import lucid
from tests.support.peers import peer
from tests.support.strategies import filled_shapes, keys, numbered

BASIC = ("int", "slice", "none")


def factorisations(count):
    divisors = [d for d in range(1, count + 1) if count % d == 0]
    shapes = [(a, b, count // (a * b)) for a in divisors for b in divisors if count % (a * b) == 0]
    return st.sampled_from([(count,), *shapes, *[(a, b * c) for a, b, c in shapes]])


@given(st.data(), filled_shapes)
def test_any_chain_of_views_reads_and_writes_as_in_numpy(device, data, shape):
    base = numbered(shape)
    x = lucid.tensor(base)
    array, view = base, x
    for step in data.draw(st.lists(st.sampled_from("iiprrd"), min_size=1, max_size=5)):
        if step == "i":
            key = data.draw(keys(array.shape, BASIC))
            array, view = array[key if ... in key else (*key, ...)], view[key]
        elif step == "p":
            order = data.draw(st.permutations(range(array.ndim)))
            array, view = array.transpose(order), view.permute(order)
        elif step == "r" and array.size:
            new_shape = data.draw(factorisations(array.size))
            array, view = array.reshape(new_shape), view.reshape(new_shape)
        elif step == "d" and array.ndim == 2 and array.shape[0] == array.shape[1]:
            array, view = np.einsum("ii->i", array), view.diagonal()
    np.testing.assert_array_equal(view.numpy(), array, strict=True)
    assert view.is_contiguous() == array.flags.c_contiguous
    array[...] = update = -1 - numbered(array.shape)
    view.copy_(lucid.tensor(update))
    base *= 2
    x *= 2
    np.testing.assert_array_equal(x.numpy(), base)
    np.testing.assert_array_equal(view.numpy(), array)


class AgainstPyTorch(RuleBasedStateMachine):
    """Does the same views, writes and backward passes in both libraries."""

    def __init__(self):
        super().__init__()
        self.libraries = (peer("torch"), lucid)
        start = numbered((2, 3, 4), "float32")
        self.leaves = [
            [xp.tensor(data, requires_grad=True) for xp in self.libraries] for data in (start, 0.5)
        ]
        self.pairs = [[x + 1 for x in self.leaves[0]], [xp.tensor(start) for xp in self.libraries]]

    def pick(self, data):
        return data.draw(st.sampled_from(self.pairs))

    def key(self, data, shape):
        def forwards(part):  # PyTorch has no negative steps
            if not isinstance(part, slice):
                return part
            bounds = [x if x is None else max(-9, min(x, 9)) for x in (part.start, part.stop)]
            return slice(*bounds, min(abs(part.step or 1), 9))

        return tuple(map(forwards, data.draw(keys(tuple(shape), BASIC))))

    def keep(self, pair):
        if pair[0].numel():  # whether an empty tensor has a history is of no consequence
            self.pairs.append(pair)

    @rule(data=st.data())
    def index(self, data):
        pair = self.pick(data)
        key = self.key(data, pair[0].shape)
        self.keep([x[key] for x in pair])

    @rule(data=st.data())
    def permute(self, data):
        pair = self.pick(data)
        order = data.draw(st.permutations(range(pair[0].ndim)))
        self.keep([x.permute(order) for x in pair])

    @rule(data=st.data())
    def reshape(self, data):
        pair = self.pick(data)
        shape = data.draw(factorisations(pair[0].numel()))
        self.keep([x.reshape(shape) for x in pair])

    @rule(data=st.data(), piece=st.integers(0, 1))
    def split(self, data, piece):
        self.keep([x.tensor_split(2, -1)[piece] if x.ndim else x for x in self.pick(data)])

    @rule(data=st.data())
    def detach(self, data):
        self.keep([x.detach() for x in self.pick(data)])

    @rule(data=st.data())
    def compute(self, data):
        # The clone keeps PyTorch's saved input from later writes; Lucid's results are contiguous.
        pairs = zip(self.pick(data), self.leaves[1], strict=True)
        self.keep([(x.clone() * weight).contiguous() for x, weight in pairs])

    @rule(data=st.data(), name=st.sampled_from(["add_", "mul_", "fill_"]), recorded=st.booleans())
    def update(self, data, name, recorded):
        for xp, x in zip(self.libraries, self.pick(data), strict=True):
            with xp.set_grad_enabled(recorded):
                getattr(x, name)(-0.5)

    @rule(data=st.data(), accumulate=st.booleans(), by_list=st.booleans())
    def assign(self, data, accumulate, by_list):
        targets, sources = self.pick(data), data.draw(st.sampled_from(self.pairs + self.leaves))
        shape = targets[0].shape
        key = (..., [-1, 0][: shape[-1]]) if by_list and shape else self.key(data, shape)
        for target, source in zip(targets, sources, strict=True):
            if accumulate:
                target[key] += source.sum() / 16
            else:
                target[key] = source.sum() / 16

    @rule(data=st.data())
    def backward(self, data):
        pair = self.pick(data)
        if pair[0].requires_grad:
            weights = numbered(pair[0].shape, "float32") + 1
            for xp, x in zip(self.libraries, pair, strict=True):
                (x.clone() * xp.tensor(weights)).sum().backward(retain_graph=True)

    @invariant()
    def agree(self):
        for theirs, mine in self.pairs:
            np.testing.assert_allclose(mine.numpy(), theirs.numpy(force=True), 1e-4, 1e-4)
            assert (mine.grad_fn is None) == (theirs.grad_fn is None)
        for theirs, mine in self.leaves:
            expected, actual = (0 if x.grad is None else x.grad.numpy() for x in (theirs, mine))
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-4)


def test_random_programs_agree_with_pytorch(device):
    peer("torch")
    examples = settings.default.max_examples // 4
    run_state_machine_as_test(
        AgainstPyTorch, settings=settings(max_examples=examples, stateful_step_count=25)
    )


@pytest.mark.parametrize("overlapping", [lambda x: x[:1].expand(3), lambda x: x.unfold(0, 3, 2)])
def test_a_write_to_overlapping_elements_raises(device, overlapping):
    x = lucid.zeros(5)
    with pytest.raises(ValueError, match="clone"):
        overlapping(x).add_(1)
    assert x.tolist() == [0] * 5


def test_interleaved_windows_that_do_not_overlap_can_be_written(device):
    x = lucid.zeros(8, dtype=lucid.int64)
    x.unfold(0, 5, 3)[:, ::2] = 1
    assert x.tolist() == [1, 0, 1, 1, 1, 1, 0, 1]


def test_a_source_may_overlap_its_target(device):
    x = lucid.arange(5)
    x[1:] = x[:-1]
    x[::-1] += x
    assert x.tolist() == [3, 2, 2, 2, 3]


def test_a_write_forgets_the_known_range_of_an_index(device):
    index = lucid.arange(3)
    index[1:].mul_(100)
    with pytest.raises(IndexError, match="200"):
        lucid.zeros(3)[index]


def test_leaves_and_their_views_change_only_under_no_grad(device):
    leaf, view_leaf = lucid.zeros(3, requires_grad=True), lucid.zeros(4)[1:].requires_grad_()
    for target in (leaf, leaf[1:], view_leaf, view_leaf[1:]):
        with pytest.raises(lucid.AutogradError, match="no_grad"):
            target.add_(1)
        with lucid.no_grad():
            target.add_(1)
    for each in (leaf, view_leaf):
        (each[1:] * each[1:]).sum().backward()
        assert (each.tolist(), each.grad.tolist()) == ([1, 2, 2], [0, 4, 4])


def test_a_view_keeps_the_grad_mode_it_was_made_in(device):
    x = lucid.ones(3, requires_grad=True) * 2
    with lucid.no_grad():
        view = x[1:]
    x *= 2
    assert not view.requires_grad
    with pytest.raises(lucid.AutogradError, match="made under no_grad"):
        view += 1


def test_old_views_keep_the_old_data_when_data_is_replaced(device):
    x = lucid.zeros(4)
    view = x[2:]
    x.data = lucid.ones(1)
    view += 5
    assert (x.tolist(), view.tolist()) == ([1], [5, 5])


def test_a_read_that_is_still_in_use_does_not_outlive_a_write(device):
    base = lucid.arange(6.0).reshape(3, 2).clone()
    weight, row = lucid.ones(2, requires_grad=True), base[1]
    before = (row * weight).sum()  # the tape keeps what was read
    base += 10
    after = (row * weight).sum()
    assert (before.item(), after.item()) == (5, 25)
