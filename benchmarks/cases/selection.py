"""Gathers, masks, splits and permutations. `scale` multiplies the rows, or the pieces."""

from benchmarks.cases._libraries import for_libraries, load, seeded

everywhere = for_libraries("lucid", "mlx", "torch", "numpy")
PIECES, PIECE_SHAPE = 1000, (100, 8)


@everywhere
def gather_elements(library, scale):
    return _gather(library, (1_000_000 * scale,), 0, 1_000_000 * scale)


@everywhere
def gather_columns(library, scale):
    return _gather(library, (200_000 * scale, 64), 1, 32)


@everywhere
def gather_rows(library, scale):
    return _gather(library, (200_000 * scale, 64), 0, 200_000 * scale)


@for_libraries("lucid", "torch", "numpy")
def boolean_mask(library, scale):
    """The mask keeps a random half."""
    _, convert, evaluated = load(library)
    values = seeded().random(4_000_000 * scale, dtype="float32")
    data, mask = convert(values), convert(values < 0.5)
    return lambda: evaluated(data[mask])


@everywhere
def split(library, scale):
    pieces, evaluated = _splitter(library, scale)
    return lambda: evaluated(*pieces())


@everywhere
def split_and_use(library, scale):
    pieces, evaluated = _splitter(library, scale)
    return lambda: evaluated(*[piece + piece for piece in pieces()])


@everywhere
def randperm(library, scale):
    module, _, evaluated = load(library)
    if library == "numpy":
        permutation = seeded().permutation
    else:
        permutation = module.random.permutation if library == "mlx" else module.randperm
    return lambda: evaluated(permutation(1_000_000 * scale))


def _gather(library, shape, dim, count):
    """Lucid checks the range of an index tensor once, so the first call alone pays for that."""
    module, convert, evaluated = load(library)
    random = seeded()
    data = convert(random.random(shape, dtype="float32"))
    index = convert(random.permutation(shape[dim])[:count])
    if library in ("mlx", "numpy"):
        return lambda: evaluated(module.take(data, index, dim))
    pick = module.gather if library == "lucid" else module.index_select
    return lambda: evaluated(pick(data, dim, index))


def _splitter(library, scale):
    module, convert, evaluated = load(library)
    count, (rows, width) = PIECES * scale, PIECE_SHAPE
    data = convert(seeded().random((count * rows, width), dtype="float32"))
    cut = module.split if library in ("mlx", "numpy") else module.tensor_split
    return lambda: cut(data, count), evaluated
