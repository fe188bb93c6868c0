"""Standardise a .npy file of any size, and cross-validate an autoencoder on its rows."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import lucid
from lucid import nn, optim
from lucid.utils.data import DataLoader

FOLDS, BATCH_SIZE, CODE_SIZE, LEARNING_RATE = 5, 256, 16, 0.01
PIXELS, CAUSES = 784, 8  # of a generated image


def generate(path, rows):
    """Write images that follow from a few numbers each. They are never all in memory."""
    causes = lucid.randn(rows, CAUSES).defer()
    brightness = (causes @ lucid.randn(CAUSES, PIXELS) / 3).sigmoid()
    lucid.save((brightness * 255).to(lucid.uint8), path)
    return path


def standardised(data, device):
    """Return a float32 matrix whose columns have mean 0 and deviation 1. This reads nothing."""
    if data.is_complex():
        data = lucid.stack([data.real, data.imag], -1)
    x = data.reshape(len(data), -1).float().to(device).nan_to_num(0, 0, 0)
    deviation = x.std(0)
    return (x - x.mean(0)) / lucid.where(deviation > 0, deviation, 1)


def train(x):
    """Fit an autoencoder in one go through the batches, which are read in the background."""
    model = nn.Sequential(nn.Linear(x.shape[1], CODE_SIZE), nn.Linear(CODE_SIZE, x.shape[1]))
    optimizer = optim.Adam(model.parameters(), LEARNING_RATE)
    for batch in DataLoader(x, BATCH_SIZE):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    return model


def cross_validate(x, steps):
    """Yield each fold's squared error. To answer with the mean every time would score 1."""
    draws = (steps * BATCH_SIZE,)
    for fold in range(FOLDS):
        # Row i is in fold i % FOLDS. Unlike `kfold`, that needs no memory for each row.
        other_folds = (fold + lucid.randint(1, FOLDS, draws)) % FOLDS
        model = train(x[lucid.randint(len(x) // FOLDS, draws) * FOLDS + other_folds])
        held_out = x[fold::FOLDS]
        with lucid.no_grad():
            error = (model(held_out) - held_out).square().mean()  # streams the whole fold
        yield error.item()


def peak_megabytes():
    """Return the most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def run(path, steps):
    """Do the work on one file, and say what it cost."""
    data = lucid.open(path, device="cpu")  # which, unlike Metal, takes float64
    if not isinstance(data, lucid.Tensor) or not data.numel() or data.shape[:1] < (FOLDS,):
        raise SystemExit(f"{path} must hold one array, with at least {FOLDS} rows of numbers")
    x = standardised(data, lucid.get_default_device())
    print(f"{path.name}: {tuple(data.shape)} {data.dtype}, {data.nbytes / 1e6:,.1f} MB")
    print(f"bytes read to plan the work on {x.device}: {lucid.get_bytes_read():,}")

    errors = []
    for fold, error in enumerate(cross_validate(x, steps), 1):
        print(f"fold {fold}: error {error:.4f}")
        errors.append(error)
    print(f"mean error {sum(errors) / FOLDS:.4f}")
    print(f"bytes read: {lucid.get_bytes_read():,}")
    print(f"peak memory: {peak_megabytes():,.0f} MB")


def main():
    """Read the command line, and generate a file if it names none."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default, one is generated")
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--rows", type=int, default=400_000, help="of the generated file")
    parser.add_argument("--steps", type=int, default=100, help="training steps for each fold")
    options = parser.parse_args()
    if options.rows < FOLDS or options.steps < 1:
        parser.error(f"--rows must be at least {FOLDS}, and --steps at least 1")
    try:
        lucid.set_default_device(options.device)
        lucid.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            run(options.file or generate(Path(folder, "images.npy"), options.rows), options.steps)
    except (lucid.LucidError, OSError) as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
