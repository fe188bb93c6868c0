"""Cross-validate a small classifier: shuffle, split into folds, gather batches, fit and score."""

import argparse

import lucid

SAMPLES, FEATURES, CLASSES = 1500, 8, 3


def make_data():
    """Return noisy points around one centre per class, sorted by class."""
    centres = lucid.randn(CLASSES, FEATURES)
    labels = lucid.arange(SAMPLES) // (SAMPLES // CLASSES)
    return centres[labels] + 0.8 * lucid.randn(SAMPLES, FEATURES), labels


def fit(points, labels, rows, epochs=5, batch_size=100, rate=0.3):
    """Fit softmax regression to some rows, and return its weights and biases."""
    weights = lucid.zeros(FEATURES, CLASSES, requires_grad=True)
    biases = lucid.zeros(CLASSES, requires_grad=True)
    for _ in range(epochs):
        for batch in rows[lucid.randperm(len(rows))].split(batch_size):
            scores = lucid.gather(points, 0, batch) @ weights + biases
            loss = -scores.log_softmax(1).take_along_dim(labels[batch, None], 1).mean()
            loss.backward()
            with lucid.no_grad():
                for parameter in (weights, biases):
                    parameter -= rate * parameter.grad
                    parameter.grad = None
    return weights.detach(), biases.detach()


def main():
    """Print the accuracy on each held-out fold."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--folds", type=int, default=5, choices=range(2, 21), metavar="2..20")
    options = parser.parse_args()
    try:
        lucid.set_default_device(options.device)
    except lucid.LucidError as error:
        parser.error(str(error))
    lucid.manual_seed(0)

    points, labels = make_data()
    folds = lucid.tensor_split(lucid.randperm(SAMPLES), options.folds)
    print(f"{SAMPLES} samples in {options.folds} folds on {points.device}")
    accuracies = []
    for number, held_out in enumerate(folds):
        weights, biases = fit(points, labels, lucid.cat(folds[:number] + folds[number + 1 :]))
        predicted = (points[held_out] @ weights + biases).argmax(1)
        accuracies.append((predicted == labels[held_out]).float().mean())
        print(f"fold {number + 1}: accuracy {accuracies[-1]:.3f}")
    print(f"mean accuracy {lucid.stack(accuracies).mean():.3f}")


if __name__ == "__main__":
    main()
