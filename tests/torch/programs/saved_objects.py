"""What the two libraries save for each other. As a program: read their files, and write ours."""

import argparse
import collections
import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 half bfloat16 float double cfloat"


def ramp(*shape):
    return (torch.arange(int(np.prod(shape))) * 0.7).sin().reshape(shape)


def weights(old_format=False):
    base, tied, marked = (
        torch.arange(24.0).reshape(4, 6),
        torch.ones(2),
        nn.Parameter(torch.ones(1)),
    )
    marked.note = "kept"
    layer = filled(nn.Linear(2, 2))
    optimizer = torch.optim.AdamW(layer.parameters(), 0.0)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 2])
    layer.bias.grad = torch.zeros(2)
    optimizer.step()
    dtypes = [each for each in DTYPES.split() if not (old_format and each[:4] == "uint")]
    return {
        "views": [
            base[1],
            base.T,
            base,
            base[::2, 1:],
            base[0, 0].expand(3),
            base[torch.tensor(2)],
        ],
        "tied": [tied, tied.detach(), tied.clone()],
        "dtypes": [torch.arange(3).to(getattr(torch, name)) for name in dtypes],
        "grads": [
            marked,
            nn.Parameter(tied + 1, False),
            marked * 2,
            torch.ones(1).requires_grad_(),
        ],
        "odd": [torch.zeros(0, 3), torch.tensor(7), torch.empty(2, 3, device="meta")],
        "named": [torch.float16, base.device, torch.device("cuda:1"), base.shape],
        "plain": [
            None,
            1.5,
            "é",
            b"\xff",
            2j,
            {3},
            (1,),
            bytearray(b"a"),
            collections.Counter("aab"),
        ],
        "state": nn.Sequential(nn.BatchNorm1d(2)).state_dict(),
        "training": [optimizer.state_dict()["state"], schedule.state_dict()["milestones"]],
    }


def describe(obj):
    if isinstance(obj, torch.Tensor):
        values = None if obj.is_meta else obj.tolist()
        return repr(
            (type(obj).__name__, obj.dtype, obj.shape, obj.requires_grad, vars(obj), values)
        )
    if isinstance(obj, dict):
        described = {str(key): describe(value) for key, value in obj.items()}
        return [type(obj).__name__, described, list(getattr(obj, "_metadata", ()))]
    return [*map(describe, obj)] if type(obj) is list else repr(obj)


def after_writes(loaded):
    """Describe loaded weights, once writes have shown what they share."""
    loaded["views"][2].mul_(2)
    loaded["tied"][1].add_(1)
    return describe(loaded)


def filled(model):
    for parameter in model.parameters():
        parameter.data = ramp(*parameter.shape) / 2
    return model


def models():
    """Return models, each with the shape of its input."""
    encoder = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    decoder = nn.TransformerDecoderLayer(4, 2, 8)
    images = [
        *(nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.Conv2d(4, 4, (2, 3), padding="same", groups=2), nn.GroupNorm(2, 4), nn.LeakyReLU(0.3)),
        *(nn.ConvTranspose2d(4, 2, 2, stride=2), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)),
        *(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2), nn.Dropout(), nn.Flatten(), nn.GELU("tanh")),
        *(nn.Linear(8, 3, bias=False), nn.LayerNorm(3), nn.RMSNorm(3), nn.ELU(), nn.Softmax(1)),
    ]
    return {
        "images": (nn.Sequential(*images), (2, 2, 4, 4)),
        "lstm": (nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2), (3, 2, 4)),
        "gru": (nn.GRU(4, 3, batch_first=True), (3, 2, 4)),
        "rnn": (nn.RNN(4, 3, nonlinearity="relu", bias=False), (3, 2, 4)),
        "cell": (nn.LSTMCell(4, 3), (2, 4)),
        "encoder": (nn.TransformerEncoder(encoder, 2), (2, 3, 4)),
        "decoder": (decoder, (2, 3, 4)),
        "embedding": (nn.Embedding(3, 2, padding_idx=0), (4,)),
    }


def outputs(saved):
    found = {}
    for name, (model, shape) in saved.items():
        x = (ramp(*shape) + 1).long() if name == "embedding" else ramp(*shape)
        y = model.eval()(*[x] * (2 if name == "decoder" else 1))
        found[name] = [
            list(model.state_dict()),
            (y[0] if type(y) is tuple else y).flatten().tolist(),
        ]
    return found


def write(folder):
    torch.save(weights(), folder / "weights.pt")
    torch.save(
        {name: (filled(x), shape) for name, (x, shape) in models().items()}, folder / "models.pt"
    )


def outcome(obj, **options):
    """Describe what comes back from a file object, or the error."""
    file = io.BytesIO()
    torch.save(obj, file)
    file.seek(0)
    return attempt(file, **options)


def attempt(file, **options):
    try:
        loaded = torch.load(file, **options)
    except (pickle.UnpicklingError, RuntimeError) as error:
        return f"{'refused' if isinstance(error, pickle.UnpicklingError) else 'error'}: {error}"
    return f"{loaded.device} {loaded.shape}" if isinstance(loaded, torch.Tensor) else repr(loaded)


def options(folder):
    x, settings, gpu = torch.ones(2), argparse.Namespace(lr=1), folder / "cuda.pt"
    found = {
        "namespace": outcome(settings),
        "array of objects": outcome(np.array([None])),
        "module": outcome(nn.ReLU()),
        "trusted": outcome([settings, np.arange(2)], weights_only=False),
        "to meta": outcome(x, map_location="meta"),
        "by dict": outcome(x, map_location={"cpu": "meta"}),
        "function declines": outcome(x, map_location=lambda storage, place: None),
        "cuda": attempt(gpu),
        "to cuda": outcome(x, map_location="cuda"),
        "cuda to device": attempt(gpu, map_location=torch.device("cpu"), mmap=True),
        "cuda by dict": attempt(gpu, map_location={"cuda:0": "cpu"}),
        "cuda by function": attempt(gpu, map_location=lambda storage, place: storage),
    }
    arrays = [np.ndarray, np.dtype, type(np.dtype(int)), np.arange(2).__reduce__()[0]]
    with torch.serialization.safe_globals([argparse.Namespace, nn.ReLU, *arrays]):
        found["safe"] = outcome([settings, np.arange(2), nn.ReLU()])
    return found | {"no longer safe": outcome(settings)}


if __name__ == "__main__":
    theirs, ours = map(Path, sys.argv[1:])
    write(ours)
    torch.save(torch.ones(2, device="mps"), ours / "mps.pt")
    with open(theirs / "old.pt", "rb") as file:
        old = [after_writes(torch.load(file)), torch.load(file)]
    report = {
        "weights": after_writes(torch.load(theirs / "weights.pt")),
        "own weights": after_writes(torch.load(ours / "weights.pt")),
        "old": old,
        "models": outputs(torch.load(theirs / "models.pt", weights_only=False)),
        "own models": outputs(torch.load(ours / "models.pt", weights_only=False)),
        "options": options(theirs),
        "mps": attempt(ours / "mps.pt"),
        "bad": {path.stem: attempt(path) for path in theirs.glob("*.bad")},
    }
    print(json.dumps(report))
