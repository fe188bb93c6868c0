"""What a loader yields, against PyTorch's, and that tensor data takes the short way."""

import collections
import itertools

import numpy as np
import pytest

import lucid
from lucid.utils import data
from tests.support.peers import peer
from tests.utils.datasets import Numbers, Stream, numbers_in, seeded, table

torch = peer("torch")

Point = collections.namedtuple("Point", "x label")
ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)


def plain(batch):
    """Describe a batch in a form that is equal across libraries only if types and values are."""
    if isinstance(batch, lucid.Tensor | torch.Tensor):
        return str(batch.dtype).partition(".")[2], batch.tolist()
    if isinstance(batch, dict):
        return type(batch), {key: plain(value) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return type(batch), [plain(each) for each in batch]
    return batch


def tensors(library):
    return library.utils.data.TensorDataset(library.tensor(ROWS), library.arange(10))


def nested_subsets(library):
    subset = library.utils.data.Subset
    return subset(subset(tensors(library), np.arange(10)[::-1]), [0, 2, -1, 4, 4, 1, 7, 3])


def stream(library):
    class Rows(library.utils.data.IterableDataset):
        def __iter__(self):
            return iter(ROWS)

        def __len__(self):
            return len(ROWS)

    return Rows()


DATASETS = {
    "tensors": tensors,
    "nested subsets": nested_subsets,
    "subset by tensor": lambda library: library.utils.data.Subset(ROWS, library.arange(1, 9)),
    "one tensor": lambda library: library.tensor(ROWS),
    "tensor samples": lambda library: list(library.tensor(ROWS)),
    "numbers": lambda _: [(i, i / 3, i > 4, np.int16(i), str(i)) for i in range(10)],
    "records": lambda _: [
        collections.OrderedDict(point=Point(row, i), more=[{"name": "a"}, (i, row)])
        for i, row in enumerate(ROWS)
    ],
}
OPTIONS = [
    {},
    {"batch_size": 4},
    {"batch_size": 3, "drop_last": True},
    {"batch_size": 99},
    {"batch_size": 99, "drop_last": True},
    {"batch_size": None},
    {"batch_size": 2, "sampler": [5, 0, 5, -1, 2]},
    {"batch_sampler": [[1, 2, 3], [7], (0, 0)]},
    {"batch_size": 4, "collate_fn": len},
]


def compare(dataset, options, workers):
    ours = data.DataLoader(dataset(lucid), num_workers=workers, **options)
    theirs = torch.utils.data.DataLoader(dataset(torch), **options)
    assert len(ours) == len(theirs)
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset", DATASETS)
def test_batches_match_pytorch(device, dataset, workers):
    for options in OPTIONS:
        compare(DATASETS[dataset], options, workers)


@pytest.mark.parametrize("workers", [0, 2])
def test_streams_match_pytorch(device, workers):
    for options in OPTIONS:
        if not any("sampler" in key for key in options):
            compare(stream, options, workers)


def test_the_order_depends_on_the_generator_alone(device):
    loaders = [
        data.DataLoader(dataset, 7, shuffle=True, generator=seeded(), num_workers=workers)
        for dataset, workers in [(table(50), 0), (Numbers(50), 0), (Numbers(50), 3)]
    ]
    generator = seeded()
    for _ in range(2):
        expected = [piece.tolist() for piece in lucid.randperm(50, generator).split(7)]
        assert [numbers_in(loader) for loader in loaders] == [expected] * 3


@pytest.mark.parametrize(
    "sampler",
    [
        data.SequentialSampler,
        data.RandomSampler,
        lambda subset: data.RandomSampler(subset, replacement=True, num_samples=25),
        lambda subset: data.RandomSampler(subset, num_samples=25),
        lambda subset: data.SubsetRandomSampler([1, 3, 4]),
    ],
)
def test_tensor_data_needs_no_evaluation_and_no_lookups(evaluations, monkeypatch, sampler):
    subset = data.Subset(data.Subset(table(40), lucid.randperm(40)), range(5, 25))
    with monkeypatch.context() as patch:
        for kind in (data.Subset, data.TensorDataset):
            patch.setattr(kind, "__getitem__", None)
        lucid.manual_seed(1)
        batches = list(data.DataLoader(subset, 8, sampler=sampler(subset)))
    lucid.arange(40)[batches[0][0]]  # the range of a column is still known
    assert not evaluations
    lucid.manual_seed(1)
    expected = [subset[index][0].item() for index in sampler(subset)]
    assert lucid.cat([batch for (batch,) in batches]).tolist() == expected


def test_overrides_are_honoured(device):
    class Doubled(data.TensorDataset):
        def __getitem__(self, index):
            return (super().__getitem__(index)[0] * 2,)

    class Negated(data.Subset):
        def __getitem__(self, index):
            return (-super().__getitem__(index)[0],)

    class Backwards(data.SequentialSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    class Sorted(data.BatchSampler):
        def __iter__(self):
            return map(sorted, super().__iter__())

    def load(dataset, *args, **options):
        return numbers_in(data.DataLoader(dataset, *args, **options))

    assert load(data.Subset(Doubled(lucid.arange(4)), [3, 1]), 2) == [[6, 2]]
    assert load(Negated(table(4), [3, 1]), 2) == [[-3, -1]]
    assert load(table(3), 2, sampler=Backwards(table(3))) == [[2, 1], [0]]
    shuffled = Sorted(data.RandomSampler(table(9)), 9, False)
    assert load(table(9), batch_sampler=shuffled) == [list(range(9))]


@pytest.mark.parametrize(
    "odd",
    [
        lambda: lucid.arange(4, device="metal"),
        lambda: lucid.arange(4).to(lucid.int4),
        lambda: lucid.zeros(4, 0),
        lambda: lucid.rand(4, requires_grad=True),
        lambda: lucid.rand(3, 4).T,
    ],
)
def test_each_tensor_keeps_its_kind(odd):
    for columns in itertools.permutations([odd(), lucid.rand(4)]):
        loader = data.DataLoader(data.TensorDataset(*columns), 3, sampler=[3, -4, 1])
        for found, column in zip(next(iter(loader)), columns, strict=True):
            assert found.tolist() == column[[3, 0, 1]].tolist()
            for name in ("dtype", "device", "requires_grad"):
                assert getattr(found, name) == getattr(column, name)


def test_a_write_during_the_epoch_is_seen():
    source = lucid.arange(2)
    batches = iter(data.DataLoader(source))
    next(batches)
    source += 5
    with pytest.raises(IndexError, match="index 6"):
        lucid.zeros(3)[next(batches)]


def test_a_tensor_that_shrinks_during_the_epoch_raises():
    source = lucid.arange(9)
    batches = iter(data.DataLoader(source))
    source.data = lucid.arange(2)
    with pytest.raises(lucid.InvalidArgument, match="became shorter"):
        next(batches)


def test_a_batch_is_a_copy_that_carries_gradients(device):
    source = lucid.zeros(4, requires_grad=True)
    for batch in data.DataLoader(source, 3):
        batch.add_(1).sum().backward()
    assert source.tolist() == [0] * 4 and source.grad.tolist() == [1] * 4


def test_host_samples_go_to_the_default_device(device):
    single, double = data.default_collate([(np.float32(1), 1.0)])
    assert (single.device, double.device.type) == (device, "cpu")


@pytest.mark.parametrize("sampler", [[0, 4], data.SubsetRandomSampler([-5])])
@pytest.mark.parametrize("dataset", [table(4), data.Subset(table(9), range(4))])
def test_an_index_out_of_range_raises(dataset, sampler):
    with pytest.raises(IndexError, match="out of range"):
        list(data.DataLoader(dataset, 2, sampler=sampler))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.DataLoader(table(4), 0), "batch_size must be at least 1"),
        (lambda: data.DataLoader(table(4), True), "batch_size must be an integer"),
        (lambda: data.DataLoader(table(4), num_workers=-1), "num_workers"),
        (lambda: data.DataLoader(table(4), timeout=-1), "timeout"),
        (lambda: data.DataLoader(table(4), generator=0), "lucid.Generator"),
        (lambda: data.DataLoader(table(4), shuffle=True, sampler=[0]), "give only one"),
        (lambda: data.DataLoader(table(4), 2, batch_sampler=[[0]]), "leave out batch_size"),
        (lambda: data.DataLoader(table(4), None, drop_last=True), "needs a batch_size"),
        (lambda: data.DataLoader(table(0), shuffle=True), "empty data set"),
        (lambda: data.DataLoader(Stream(4), shuffle=True), "its own order"),
        (lambda: data.DataLoader(iter([])), "needs __getitem__"),
        (lambda: data.DataLoader(data.Dataset()), "a length"),
        (lambda: setattr(data.DataLoader(table(4)), "batch_size", 2), "cannot be changed"),
        (lambda: list(data.DataLoader(Numbers(4), batch_sampler=[[]])), "empty batch"),
        (lambda: data.TensorDataset(lucid.zeros(2), lucid.zeros(3)), "one size"),
        (lambda: data.TensorDataset(lucid.zeros(())), "one size"),
        (lambda: data.TensorDataset(np.zeros(2)), "must be a Tensor"),
        (lambda: data.default_collate([]), "empty batch"),
        (lambda: data.default_collate([None]), "cannot batch NoneType"),
        (lambda: data.default_collate([1, None]), "expected numbers"),
        (lambda: data.default_collate([np.zeros(2), np.zeros(3)]), r"shapes \(2,\) and \(3,\)"),
        (lambda: data.default_collate([[1], [1, 2]]), "lengths 1 and 2"),
        (lambda: data.default_collate([[1], 1]), "cannot batch list"),
        (lambda: data.default_collate([{"a": 1}, {"a": 1, "b": 2}]), "keys"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call()
