"""Scatters, ranking and resizing, each called just as in PyTorch. `scale` is not used."""

from benchmarks.cases._libraries import for_libraries, load, seeded

both = for_libraries("lucid", "torch")
MILLION = 1_000_000


@both
def scatter_add(library, scale):
    random = seeded()
    target, source = random.random((2, 1000, 1000), dtype="float32")
    index = random.integers(1000, size=source.shape)
    return _calling(library, lambda x, *rest: x.scatter_add(1, *rest), target, index, source)


@both
def index_add(library, scale):
    """As a graph network sums the messages to each node."""
    random = seeded()
    nodes, messages = (random.random((rows, 64), dtype="float32") for rows in (10_000, 50_000))
    index = random.integers(len(nodes), size=len(messages))
    return _calling(library, lambda x, *rest: x.index_add(0, *rest), nodes, index, messages)


@both
def topk(library, scale):
    """No two scores are equal, since the libraries may break a tie differently."""
    scores = seeded().permutation(MILLION).astype("float32").reshape(1000, 1000)
    return _calling(library, lambda x: x.topk(5).indices, scores)


@both
def unique_ids(library, scale):
    return _calling(library, lambda x: x.unique(), seeded().integers(MILLION, size=MILLION))


@both
def unique_hashes(library, scale):
    return _calling(library, lambda x: x.unique(), seeded().integers(2**63, size=MILLION))


@both
def bicubic(library, scale):
    resize = load(library)[0].nn.functional.interpolate
    images = seeded().random((4, 3, 375, 500), dtype="float32")
    return _calling(library, lambda x: resize(x, (224, 224), mode="bicubic"), images)


def _calling(library, function, *arrays):
    _, convert, evaluated = load(library)
    tensors = [*map(convert, arrays)]
    return lambda: evaluated(function(*tensors))
