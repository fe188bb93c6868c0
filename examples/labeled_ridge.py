"""Fit a ridge model to the per-atom features of an .mts file, holding out whole structures.

A file of features holds nothing to predict, so without --targets the targets are made up: a random
linear function of the features, plus noise.
"""

import argparse
import zipfile
from pathlib import Path

import lucid
from lucid import Labels, TensorBlock, TensorMap, labeled

HELD_OUT = 0.2


def generated() -> TensorMap:
    """Return features for 300 structures of four atoms of each of two elements."""
    blocks = [
        labeled.block_from_array(lucid.randn(300, 4, 3, 8), ["system", "atom"], ["m"], ["n"])
        for _ in range(2)
    ]
    return TensorMap(Labels("element", [[1], [8]]), blocks)


def read(path: Path) -> TensorMap:
    """Load a file that holds a map, or a single block."""
    if zipfile.is_zipfile(path) and (zipfile.Path(path) / "values.npy").exists():
        return TensorMap(Labels("block", [[0]]), [labeled.load_block(path)])
    return labeled.load(path)


def per_structure(tensor: TensorMap) -> TensorMap:
    """Return one block with a row for each structure, which the first sample dimension names."""
    tensor = labeled.remove_gradients(tensor)
    if len(labeled.unique_metadata(tensor, "samples", tensor.sample_names[:1])) > 1:
        tensor = labeled.sum_over_samples(tensor, tensor.sample_names[1:])
    else:
        print("\nThe file has one structure, so each of its samples is treated as a structure.")
    tensor = tensor.components_to_properties(tensor.component_names)
    return tensor.keys_to_properties(tensor.keys.names)


def like(
    features: TensorMap, values: lucid.Tensor, samples: Labels, properties: Labels
) -> TensorMap:
    """Return a map of one block under the key of `features`."""
    return TensorMap(features.keys, [TensorBlock(values, samples, [], properties)])


def ridge(X: TensorMap, y: TensorMap, alpha: float) -> TensorMap:
    """Return the weights that minimise `|X @ w - y|^2 + alpha * mean(X^2) * |w|^2`."""
    A, b = X[0].values, y[0].values
    wide = A.shape[1] > A.shape[0]  # then the system is smaller over structures than over features
    gram = A @ A.T if wide else A.T @ A
    gram = gram + alpha * A.square().mean() * lucid.eye(len(gram), dtype=A.dtype)
    weights = A.T @ lucid.linalg.solve(gram, b) if wide else lucid.linalg.solve(gram, A.T @ b)
    return like(X, weights.T, y[0].properties, X[0].properties)


def rms(tensor: TensorMap) -> float:
    """Return the root mean square of a map's one block."""
    return float(tensor[0].values.square().mean().sqrt())


def fit(tensor: TensorMap, targets: list[float] | None, alpha: float) -> None:
    """Split the structures at random, fit on one part and print the errors on both."""
    X = per_structure(tensor)
    if not len(X) or len(X[0]) < 2:
        raise ValueError("a split needs at least two structures or samples")
    structures, (count, width) = X[0].samples, X[0].shape
    if targets is None:
        values = X[0].values @ lucid.randn(width, 1, dtype=X.dtype)
        values += 0.05 * values.std() * lucid.randn_like(values)
    elif len(targets) == count:
        values = lucid.tensor(targets, X.dtype)[:, None]
    else:
        raise ValueError(f"expected a target for each of {count} structures, got {len(targets)}")
    y = like(X, values, structures, Labels.range("target", 1))

    order = lucid.randperm(count).tensor_split([max(1, round(HELD_OUT * count))])
    test, train = (Labels(structures.names, structures.values[part.numpy()]) for part in order)
    weights = ridge(lucid.slice(X, "samples", train), lucid.slice(y, "samples", train), alpha)

    origin = "made-up" if targets is None else "given"
    print(f"\n{count} structures, {width} features, {origin} targets")
    for name, part in (("train", train), ("test", test)):
        truth = lucid.slice(y, "samples", part)
        error = lucid.slice(X, "samples", part) @ weights - truth
        print(f"{name}: n = {len(part)}, RMSE {rms(error):.4g}, RMS target {rms(truth):.4g}")


def main(argv: list[str] | None = None) -> None:
    """Read the command line, load the data and fit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an .mts file; default: generated data")
    parser.add_argument("--targets", type=Path, help="text with a number per structure, in order")
    parser.add_argument("--alpha", type=float, default=0.1, help="the strength of the penalty")
    parser.add_argument("--device", default="auto", help="cpu, metal or auto")
    options = parser.parse_args(argv)
    try:
        with lucid.device(options.device) as device:
            lucid.manual_seed(0)
            tensor = read(options.file) if options.file else generated()
            tensor = tensor.to(device, lucid.float64 if device == "cpu" else lucid.float32)
            print(tensor)
            words = options.targets.read_text("utf-8-sig").split() if options.targets else None
            fit(tensor, None if words is None else list(map(float, words)), options.alpha)
    except (lucid.LucidError, OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
