"""Train one classifier in several processes, each on its share of every batch.

    python examples/train_distributed.py
    mlx.launch --backend ring --hosts 127.0.0.1 -n 2 -- python examples/train_distributed.py

The total batch is the same either way, so both end at the same loss.
"""

import argparse

from tqdm import tqdm

import lucid
from lucid import distributed as dist, nn
from lucid.utils.data import DataLoader, DistributedSampler, TensorDataset

ARMS, POINTS, TOTAL_BATCH = 3, 3072, 96


def make_spirals():
    """Return points on interleaved spiral arms, and the arm of each. Every rank makes the same."""
    generator = lucid.Generator().manual_seed(0)
    arms = lucid.arange(POINTS) % ARMS
    radius = 0.2 + 2 * lucid.rand(POINTS, generator=generator)
    angle = 2 * lucid.pi * arms / ARMS + 2 * radius + 0.2 * lucid.randn(POINTS, generator=generator)
    return lucid.stack([radius * angle.cos(), radius * angle.sin()], 1), arms


def main():
    """Train, and let rank 0 report."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="auto", help="cpu, metal or auto (the default)")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()
    lucid.set_default_device(options.device)
    dist.init_process_group()
    rank, size = dist.get_rank(), dist.get_world_size()

    points, arms = make_spirals()
    dataset = TensorDataset(points, arms)
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=max(1, TOTAL_BATCH // size), sampler=sampler)

    lucid.manual_seed(rank)  # ranks draw different numbers, but start from rank 0's weights
    model = nn.Sequential(
        nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, ARMS)
    )
    dist.broadcast_parameters(model.state_dict())
    optimizer = lucid.optim.Adam(model.parameters(), lr=0.01)

    progress = tqdm(range(options.epochs), desc=f"world of {size}", unit="epoch", disable=rank != 0)
    for epoch in progress:
        sampler.set_epoch(epoch)
        mean_loss = lucid.zeros(())
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            dist.average_gradients(model.parameters())
            optimizer.step()
            mean_loss += loss.detach() / len(loader)
        dist.all_reduce(mean_loss, dist.ReduceOp.AVG)
        progress.set_postfix(loss=f"{mean_loss:.4f}")

    if rank == 0:
        with lucid.no_grad():
            logits = model(points)
        print(f"final loss {nn.functional.cross_entropy(logits, arms):.4f}")
        print(f"accuracy {(logits.argmax(1) == arms).float().mean():.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
