"""Select atoms and features of a labelled tensor by what they are, not by where they are."""

import argparse
import warnings

import lucid
from lucid import Labels, TensorBlock, TensorMap


def features(atoms: list[list[int]]) -> TensorBlock:
    """Return six random features per (system, atom), with their gradients by atom position."""
    radial = Labels.range("n", 6)
    block = TensorBlock(lucid.randn(len(atoms), 6), Labels(["system", "atom"], atoms), [], radial)
    moved = Labels(["sample", "atom"], [[row, atom] for row, (_, atom) in enumerate(atoms)])
    gradient = TensorBlock(lucid.randn(len(atoms), 3, 6), moved, [Labels.range("xyz", 3)], radial)
    block.add_gradient("positions", gradient)
    return block


def main(argv: list[str] | None = None) -> None:
    """Slice a map of three small molecules."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto")
    with lucid.device(parser.parse_args(argv).device):
        lucid.manual_seed(0)
        hydrogen = features([[0, 1], [0, 2], [1, 0], [1, 1], [2, 1], [2, 2]])
        oxygen = features([[0, 0], [2, 0]])
    tensor = TensorMap(Labels("element", [[1], [8]]), [hydrogen, oxygen])
    print(tensor)

    print("\nSystem 2, and three of the features. Nothing is computed until values are read.")
    part = lucid.slice(tensor, "samples", Labels("system", [[2]]))
    part = lucid.slice(part, "properties", Labels("n", [[3], [4], [5]]))
    print(part.block(element=1).samples)
    print(part.block(element=1).values)

    print("\nGradient rows follow their samples, and `sample` points at the new rows.")
    print(part.block(element=1).gradient("positions").samples)

    print("\nSystem 1 has no oxygen. That block keeps its key and its other axes.")
    with warnings.catch_warnings(record=True, action="always") as caught:
        part = lucid.slice(tensor, "samples", Labels("system", [[1]]))
    print(f"{caught[0].category.__name__}: {caught[0].message}")
    print(part.block(element=8))


if __name__ == "__main__":
    main()
