"""Whole training runs: they follow PyTorch's, and one that is resumed equals one that is not."""

import functools
import itertools
import re
import runpy
import sys

import numpy as np
import pytest

import lucid
from lucid.testing import assert_close
from tests.support.peers import peer
from tests.support.processes import ROOT

SAMPLES, BATCH_SIZE, EPOCHS = 40, 16, 5
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.standard_normal((SAMPLES, 2, 6, 6), dtype=np.float32)
TOKENS = RANDOM.integers(11, size=(SAMPLES, 5))
LABELS = RANDOM.integers(4, size=SAMPLES)

eager_and_compiled = pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])


def mlp(library, dropout):
    nn = library.nn
    model = nn.Sequential(
        *(nn.Flatten(), nn.Linear(72, 16), nn.ReLU(), nn.Dropout(dropout)),
        *(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4)),
    )
    optimizer = library.optim.RMSprop(model.parameters(), 0.003, momentum=0.5)
    return model, optimizer, library.optim.lr_scheduler.StepLR(optimizer, 4, 0.7), IMAGES


def convnet(library, dropout):
    nn = library.nn
    model = nn.Sequential(
        *(nn.Conv2d(2, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 8, 2), nn.BatchNorm2d(8), nn.GELU(), nn.Dropout(dropout)),
        *(nn.Flatten(), nn.Linear(32, 4)),
    )
    optimizer = library.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01, nesterov=True)
    return model, optimizer, library.optim.lr_scheduler.CosineAnnealingLR(optimizer, 15), IMAGES


def transformer(library, dropout):
    nn = library.nn
    model = nn.Sequential(
        nn.Embedding(11, 8),
        nn.TransformerEncoderLayer(8, 2, 16, dropout, batch_first=True),
        nn.TransformerEncoderLayer(8, 2, 16, dropout, "gelu", batch_first=True, norm_first=True),
        *(nn.Flatten(), nn.Linear(40, 4)),
    )
    groups = [
        {"params": [each for each in model.parameters() if each.ndim > 1]},
        {"params": [each for each in model.parameters() if each.ndim == 1], "weight_decay": 0},
    ]
    # The keys' bias has a gradient of pure rounding noise, which a smaller eps would amplify.
    optimizer = library.optim.AdamW(groups, 0.02, eps=1e-4, weight_decay=0.1)
    warmup = library.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 4))
    return model, optimizer, warmup, TOKENS


every_model = pytest.mark.parametrize("build", [mlp, convnet, transformer])


class Run:
    """A model and its training, written once for both libraries."""

    def __init__(self, library, build, compiled=False, dropout=0.0, **loading):
        self.library = library
        self.model, self.optimizer, self.scheduler, self.inputs = build(library, dropout)
        data = library.utils.data
        dataset = data.TensorDataset(library.tensor(self.inputs), library.tensor(LABELS))
        if loading.get("num_workers"):
            dataset = list(zip(self.inputs, LABELS, strict=True))
        self.loader = data.DataLoader(dataset, BATCH_SIZE, **loading)
        if compiled:
            self.step = lucid.compile(self.step, state=[self.model, self.optimizer])

    def step(self, inputs, labels):
        self.optimizer.zero_grad()
        loss = self.library.nn.functional.cross_entropy(self.model(inputs), labels)
        loss.backward()
        self.library.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.scheduler.step()
        return loss.detach()

    def train(self, steps):
        batches = itertools.chain.from_iterable(itertools.repeat(self.loader))
        return [self.step(*batch).item() for batch in itertools.islice(batches, steps)]

    def parts(self):
        return {name: getattr(self, name) for name in ("model", "optimizer", "scheduler", "loader")}

    def outcome(self):
        """Train, and return the losses, the final weights and statistics, and predictions."""
        losses = np.array(self.train(EPOCHS * len(self.loader)))
        predictions = self.model.eval()(self.library.tensor(self.inputs)).detach().numpy()
        return {"losses": losses, "predictions": predictions, **weights_of(self.model)}


def weights_of(model):
    return {name: value.numpy().copy() for name, value in model.state_dict().items()}


@functools.cache
def pytorch_run(build):
    torch = peer("torch")
    torch.manual_seed(0)
    reference = Run(torch, build)
    return weights_of(reference.model), reference.outcome()


def from_pytorchs_start(build, compiled):
    """Return a run with the weights that PyTorch's started from, and how that one went."""
    start, expected = pytorch_run(build)
    ours = Run(lucid, build, compiled)
    ours.model.load_state_dict({name: lucid.tensor(value) for name, value in start.items()})
    return ours, expected


@every_model
@eager_and_compiled
def test_training_follows_pytorch(unfused, build, compiled):
    ours, expected = from_pytorchs_start(build, compiled)
    found = ours.outcome()
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], 1e-4, 2e-5, err_msg=name)
    assert found["losses"][-3:].mean() < 0.7 * found["losses"][:3].mean()


@every_model
@eager_and_compiled
@pytest.mark.parametrize("device", ["metal"], indirect=True)
def test_the_first_steps_keep_metals_rules(device, unfused, build, compiled):
    ours, expected = from_pytorchs_start(build, compiled)  # inspecting each graph is slow
    np.testing.assert_allclose(ours.train(2), expected["losses"][:2], 1e-4)


@every_model
@eager_and_compiled
@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_resumed_mid_epoch_is_exact(unfused, tmp_path, build, compiled, workers):
    def new_run(seed):
        lucid.manual_seed(seed)
        return Run(lucid, build, compiled, dropout=0.2, shuffle=True, num_workers=workers)

    whole = new_run(0)
    expected = whole.train(8)

    first = new_run(0)
    losses = first.train(4)  # an epoch has three batches
    lucid.save({name: part.state_dict() for name, part in first.parts().items()}, tmp_path / "run")
    second, checkpoint = new_run(1), lucid.load(tmp_path / "run")
    for name, part in second.parts().items():
        part.load_state_dict(checkpoint[name])
    assert losses + second.train(4) == expected
    assert_close(second.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_the_digits_example_is_accurate_and_resumes_exactly(tmp_path, monkeypatch, capsys, request):
    for name in ("matplotlib", "sklearn", "tqdm"):
        peer(name)
    request.addfinalizer(lambda: lucid.set_default_device(None))

    def train(folder, *options):
        monkeypatch.setattr(sys, "argv", ["", "--output", str(tmp_path / folder), *options])
        runpy.run_path(str(ROOT / "examples/train_digits.py"), run_name="__main__")
        return capsys.readouterr().out, lucid.load(tmp_path / folder / "checkpoint.lucid")

    output, whole = train("whole")
    assert float(re.search(r"mean accuracy (\S+)", output)[1]) >= 0.97
    assert (tmp_path / "whole/learning_curves.png").read_bytes().startswith(b"\x89PNG")

    _, stopped = train("parts", "--stop-after", "3")
    assert stopped["history"] == whole["history"][:3]
    stopped["history"][0]["mark"] = "a run that started again would lose this"
    lucid.save(stopped, tmp_path / "parts/checkpoint.lucid")
    _, resumed = train("parts", "--resume")
    assert resumed["history"] == stopped["history"] + whole["history"][3:]
    for one, other in zip(resumed["folds"], whole["folds"], strict=True):
        assert_close(one["model"], other["model"], rtol=0, atol=0)
