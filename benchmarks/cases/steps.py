"""Whole steps on tiny tensors, beside MLX written by hand.

The arithmetic is negligible and MLX does it on another thread, so the calling thread's time is
what a fast GPU would leave to pay. The transformer is in `_llama_lucid.py` and `_llama_mlx.py`.
A larger size would measure something else, so `scale` is not used.
"""

import importlib

from benchmarks.cases._libraries import for_libraries, load, seeded
from benchmarks.cases._llama import VOCABULARY

NEW_TOKENS = 300
TRAINING_STEPS, SEQUENCES, LENGTH = 4, 2, 8
EPOCHS, ROWS, COLUMNS, BATCH = 10, 64, 8, 8

both = for_libraries("lucid", "mlx")


@both
def decode(library, scale, dtype="float32"):
    """Greedy generation. Only the first call meets its positions for the first time."""
    generate = _llama(library).generator(dtype, capacity=NEW_TOKENS)
    generate(1)  # what a process does only once is no part of a step
    return lambda: generate(NEW_TOKENS)


@both
def decode_bfloat16(library, scale):
    return decode(library, scale, "bfloat16")


@both
def llama_training(library, scale, compiled=False):
    """Steps of AdamW. The later losses depend on the gradients and updates, so those must agree."""
    _, convert, _ = load(library)
    text = seeded().integers(VOCABULARY, size=(SEQUENCES, LENGTH + 1))
    tokens, targets = convert(text[:, :-1].copy()), convert(text[:, 1:].copy())
    step = _llama(library).trainer(LENGTH, compiled)
    return lambda: [step(tokens, targets) for _ in range(TRAINING_STEPS)]


@both
def llama_training_compiled(library, scale):
    return llama_training(library, scale, compiled=True)


def batch_loop_lucid(scale):
    """Each epoch shuffles, and reads totals that do not depend on the order of the rows."""
    lucid, convert, _ = load("lucid")
    features, labels = map(convert, _rows())

    def epoch():
        total = margin = 0
        for rows in lucid.randperm(ROWS).split(BATCH):
            batch, wanted = features[rows], labels[rows]
            left, right = batch[:, : COLUMNS // 2], batch[:, COLUMNS // 2 :]
            total = total + lucid.where(left > right, left, right * 0.5).sum(1).mean()
            picked = batch.take_along_dim(wanted[:, None], 1)[:, 0]
            margin = margin + (batch.amax(1) - picked).sum()
        lucid.eval(total, margin)
        return total.item(), margin.item()

    return lambda: [[epoch() for _ in range(EPOCHS)]]


def batch_loop_mlx(scale):
    mx, convert, _ = load("mlx")
    features, labels = map(convert, _rows())

    def epoch():
        total = margin = 0
        for rows in mx.random.permutation(ROWS).split(ROWS // BATCH):
            batch, wanted = features[rows], labels[rows]
            left, right = batch[:, : COLUMNS // 2], batch[:, COLUMNS // 2 :]
            total = total + mx.where(left > right, left, right * 0.5).sum(1).mean()
            picked = mx.take_along_axis(batch, wanted[:, None], 1)[:, 0]
            margin = margin + (batch.max(1) - picked).sum()
        mx.eval(total, margin)
        return total.item(), margin.item()

    return lambda: [[epoch() for _ in range(EPOCHS)]]


def _llama(library):
    return importlib.import_module(f"benchmarks.cases._llama_{library}")


def _rows():
    random = seeded()
    return random.random((ROWS, COLUMNS), dtype="float32"), random.integers(COLUMNS, size=ROWS)
