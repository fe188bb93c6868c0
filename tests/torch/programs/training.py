"""Training code whose results differ between Lucid's own names and PyTorch's."""

import itertools
import json
import random
import warnings

import numpy as np
import torch
from torch import nn
from torch.utils import data
from torch.utils.checkpoint import checkpoint, checkpoint_sequential


def warns(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    return result, any(issubclass(each.category, UserWarning) for each in caught)


def product_under(make):
    block, warned = warns(make)
    with block:
        product = torch.ones(1, 1) @ torch.ones(1, 1)
        return (
            str(product.dtype),
            warned,
            torch.is_autocast_enabled(),
            torch.is_autocast_enabled("cpu"),
        )


def scaled(make):
    scaler, warned = warns(make)
    return scaler.is_enabled(), warned, scaler.scale(torch.ones(())).item()


def checkpointed(run, needs_grad=True):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Tanh(), nn.BatchNorm1d(2), nn.Tanh())
    x = torch.tensor([[1.0, 2.0], [3.0, 7.0], [4.0, 0.0]], requires_grad=needs_grad)
    y, _ = warns(lambda: run(model, x))
    if y.requires_grad:
        y[0].sum().backward()
    grads = [each.grad for each in model.parameters() if each.grad is not None]
    return [round(x, 3) for each in (*model.buffers(), *grads) for x in each.flatten().tolist()]


class Stream(data.IterableDataset):
    step = 1

    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        worker = data.get_worker_info()
        assert torch.initial_seed() == worker.seed
        share = (worker.id, None, worker.num_workers) if self.shards else (None,)
        return itertools.islice(range(0, 7, self.step), *share)


def thin_out(number):
    data.get_worker_info().dataset.step = number + 2


def batches(shards, **options):
    return [each.tolist() for each in data.DataLoader(Stream(shards), 3, num_workers=2, **options)]


class Noisy(data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return [data.get_worker_info().id, random.random(), np.random.rand()]


def seed_worker(number):
    random.seed(number)
    np.random.seed(number + 5)


def seeded_workers():
    random.seed(9)
    loader = data.DataLoader(Noisy(), None, num_workers=2, worker_init_fn=seed_worker)
    return [[*sample, random.random()] for sample in loader]


def half_precision_state():
    weight = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    optimizer = torch.optim.Adam([weight], 0.25, betas=(0.5, 0.75))
    for grad in (1.0, 2.0):
        weight.grad = torch.full_like(weight, grad)
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    return {name: (str(each.dtype), each.item()) for name, each in optimizer.state[weight].items()}


CASES = {
    "autocast on cuda": lambda: product_under(lambda: torch.autocast("cuda")),
    "autocast off": lambda: product_under(lambda: torch.amp.autocast("cuda", enabled=False)),
    "autocast on the cpu": lambda: product_under(lambda: torch.autocast(device_type="cpu")),
    "old autocast": lambda: product_under(torch.cuda.amp.autocast),
    "old autocast off": lambda: product_under(lambda: torch.cpu.amp.autocast(False)),
    "scaler": lambda: scaled(torch.amp.GradScaler),
    "scaler on the cpu": lambda: scaled(lambda: torch.amp.GradScaler("cpu", 8.0)),
    "old scaler": lambda: scaled(torch.cuda.amp.GradScaler),
    "old scaler off": lambda: scaled(lambda: torch.cuda.amp.GradScaler(enabled=False)),
    "checkpoint": lambda: checkpointed(lambda f, x: checkpoint(f, x, use_reentrant=False), False),
    "reentrant": lambda: checkpointed(lambda f, x: checkpoint(f, x, use_reentrant=True)),
    "reentrant, no grad": lambda: checkpointed(
        lambda f, x: checkpoint(f, x, use_reentrant=True), False
    ),
    "segments": lambda: checkpointed(lambda f, x: checkpoint_sequential(f, 2, x, True), False),
    "sharded stream": lambda: batches(shards=True),
    "whole streams": lambda: batches(shards=False, worker_init_fn=thin_out),
    "seeded workers": seeded_workers,
    "half-precision state": half_precision_state,
}

if __name__ == "__main__":
    results = {name: case() for name, case in CASES.items()}
    twice = [nn.Parameter(torch.ones(1))] * 2
    twice[0].grad = torch.ones(1)
    try:
        nn.utils.clip_grad_norm_(twice, 1)
    except ValueError as error:
        results["clipping twice"] = str(error)
    print(json.dumps(results))
