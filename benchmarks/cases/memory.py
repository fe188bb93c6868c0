"""Loops that never ask for a value, where a lazy graph could grow without bound."""

import operator

from benchmarks.cases._libraries import for_libraries, load, seeded

beside_eager = for_libraries("lucid", "torch", "numpy")
ROWS = 2000  # more than Lucid keeps plans for, so that a repeat costs what the first loop does


@for_libraries("lucid", "numpy")
def million_adds(library, scale):
    """`scale` is not used, since ten million adds would take minutes."""
    module, _, evaluated = load(library)

    def work():
        x = module.zeros(8, dtype=module.float32)
        for _ in range(1_000_000):
            x = x + 1
        return evaluated(x)

    return work


@for_libraries("lucid", "numpy")
def running_total(library, scale):
    """Each batch is a new copy of host data. `scale` multiplies the batches."""
    module, convert, evaluated = load(library)
    batch = seeded().random(1_000_000, dtype="float32")
    fresh = module.tensor if library == "lucid" else module.array

    def work():
        total = convert(batch)
        for _ in range(600 * scale):
            total = total + fresh(batch)
        return evaluated(total)

    return work


@for_libraries("lucid", "torch")
def unread_loss(library, scale):
    """A linear model under SGD with momentum, on new batches. `scale` multiplies the steps."""
    module, convert, evaluated = load(library)
    random = seeded()
    inputs, targets = random.standard_normal((2, 256, 32), dtype="float32")
    weight = convert(random.standard_normal((32, 32), dtype="float32")).requires_grad_()
    optimizer = module.optim.SGD([weight], lr=0.01, momentum=0.9)

    def work():
        for _ in range(500 * scale):
            optimizer.zero_grad()
            error = module.tensor(inputs) @ weight - module.tensor(targets)
            (error * error).mean().backward()
            optimizer.step()
        return evaluated(weight.detach())

    return work


@beside_eager
def row_writes(library, scale):
    return _writing(library, scale, operator.setitem)


@beside_eager
def row_updates(library, scale):
    def update(x, i, row):
        x[i] += row

    return _writing(library, scale, update)


@beside_eager
def element_writes(library, scale):
    def write(x, i, row):
        x[i][i % len(row)] = 2.0

    return _writing(library, scale, write)


def _writing(library, scale, write):
    module, convert, evaluated = load(library)
    rows, row = ROWS * scale, convert(seeded().random(256, dtype="float32"))

    def work():
        x = module.ones((rows, len(row)), dtype=module.float32)
        for i in range(rows):
            write(x, i, row)
        return evaluated(x)

    return work
