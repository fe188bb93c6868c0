"""Cross-validate a classifier on scikit-learn's digits, with checkpoints to resume from."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import lucid
from lucid import nn, optim
from lucid.utils.data import DataLoader, TensorDataset, kfold

FOLDS, BATCH_SIZE, HIDDEN, LEARNING_RATE = 5, 64, 96, 0.02


class Fold:
    """One model, with all that its training needs in order to go on."""

    def __init__(self, training, validation, epochs):
        self.model = nn.Sequential(nn.Linear(64, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10))
        self.optimizer = optim.AdamW(self.model.parameters(), LEARNING_RATE)
        self.scheduler = optim.lr_scheduler.CosineAnnealingLR(self.optimizer, epochs)
        self.loader = DataLoader(training, BATCH_SIZE, shuffle=True)
        self.validation = next(iter(DataLoader(validation, len(validation))))

    def parts(self):
        """Return what a checkpoint has to hold. The loader's state includes the generator's."""
        return {name: getattr(self, name) for name in ("model", "optimizer", "scheduler", "loader")}

    def train_epoch(self):
        """Go through the training samples once, and return their mean loss."""
        total = 0
        for images, labels in self.loader:
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(images), labels, label_smoothing=0.1)
            loss.backward()
            self.optimizer.step()
            total += loss.detach() * len(labels)
        self.scheduler.step()
        return total.item() / len(self.loader.dataset)

    @lucid.no_grad()
    def accuracy(self):
        """Return the share of the held-out samples that the model gets right."""
        images, labels = self.validation
        return (self.model(images).argmax(1) == labels).sum().item() / len(labels)


def make_folds(epochs):
    """Split the digits so that each fold has its share of every class."""
    images, labels = load_digits(return_X_y=True)
    dataset = TensorDataset(lucid.tensor(images / 8 - 1, lucid.float32), lucid.tensor(labels))
    return [Fold(*pair, epochs) for pair in kfold(dataset, FOLDS, stratify=labels)]


def save_checkpoint(path, folds, history, epochs):
    """Write every fold's state, and the curves so far."""
    states = [{name: part.state_dict() for name, part in fold.parts().items()} for fold in folds]
    lucid.save({"folds": states, "history": history, "epochs": epochs}, path)


def load_checkpoint(path, folds, epochs):
    """Restore every fold, and return the curves so far."""
    checkpoint = lucid.load(path)
    if checkpoint["epochs"] != epochs:
        raise SystemExit(f"{path} is from a run with --epochs {checkpoint['epochs']}")
    for fold, states in zip(folds, checkpoint["folds"], strict=True):
        for name, part in fold.parts().items():
            part.load_state_dict(states[name])
    return checkpoint["history"]


def plot(history, path):
    """Draw each fold's training loss and validation accuracy against the epoch."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    titles = {"loss": "Training loss (smoothed labels)", "accuracy": "Validation accuracy"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        labels = [f"fold {fold + 1}" for fold in range(FOLDS)]
        axes.plot(range(1, len(history) + 1), [row[key] for row in history], ".-", label=labels)
        axes.set(title=title, xlabel="epoch")
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)


def parse_options():
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--output", type=Path, default="digits_run", help="folder for the results")
    parser.add_argument("--resume", action="store_true", help="go on from that folder's checkpoint")
    parser.add_argument(
        "--stop-after", type=int, metavar="EPOCH", help="stop early, to resume later"
    )
    options = parser.parse_args()
    options.checkpoint = options.output / "checkpoint.lucid"
    if options.epochs < 1 or (options.stop_after is not None and options.stop_after < 1):
        parser.error("--epochs and --stop-after must be at least 1")
    if options.resume and not options.checkpoint.exists():
        parser.error(f"there is no {options.checkpoint} to resume from")
    return options


def main():
    """Train the folds side by side, with a checkpoint after each epoch."""
    options = parse_options()
    lucid.set_default_device(options.device)
    lucid.manual_seed(0)
    options.output.mkdir(parents=True, exist_ok=True)

    folds = make_folds(options.epochs)
    history = load_checkpoint(options.checkpoint, folds, options.epochs) if options.resume else []
    last = min(options.stop_after or options.epochs, options.epochs)
    bar = tqdm(range(len(history), last), initial=len(history), total=options.epochs, unit="epoch")
    for _ in bar:
        losses = [fold.train_epoch() for fold in folds]
        history.append({"loss": losses, "accuracy": [fold.accuracy() for fold in folds]})
        save_checkpoint(options.checkpoint, folds, history, options.epochs)
        bar.set_postfix(loss=sum(losses) / FOLDS, accuracy=sum(history[-1]["accuracy"]) / FOLDS)

    plot(history, options.output / "learning_curves.png")
    accuracies = history[-1]["accuracy"]
    print(f"after epoch {len(history)}, by fold:", *[f"{each:.4f}" for each in accuracies])
    print(f"mean accuracy {sum(accuracies) / FOLDS:.4f}")
    print(f"the checkpoint and the learning curves are in {options.output}")


if __name__ == "__main__":
    main()
