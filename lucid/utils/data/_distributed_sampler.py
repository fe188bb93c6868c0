"""Sharing a data set out among the processes of `lucid.distributed`."""

from __future__ import annotations

from collections.abc import Mapping, Sized

from lucid._core.api.arguments import as_int
from lucid._core.api.generator import Generator
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import MAX_DIMENSION
from lucid._ops.basics.creation import arange
from lucid._ops.random import randperm
from lucid._ops.selection.gather import gather
from lucid.distributed import get_rank, get_world_size
from lucid.utils.data._arguments import as_count
from lucid.utils.data._long_permutation import LongPermutation
from lucid.utils.data._orders import MOST_AT_ONCE, Order, computed, whole
from lucid.utils.data._samplers import TensorSampler, count_batches


class DistributedSampler(TensorSampler):
    """Gives each process every `num_replicas`-th index of an order that they all agree on.

    Call `set_epoch` before each epoch, or every epoch has the same order.

    Args:
        dataset: The whole data set, the same in every process.
        num_replicas: The number of processes; by default the world size.
        rank: This process's place among them; by default its rank.
        shuffle: Use a random order, which depends only on `seed` and the epoch.
        seed: The same number in every process.
        drop_last: Make the shares equal by leaving samples out, and not by repeating some.

    Example:
        >>> list(lucid.utils.data.DistributedSampler(range(5), 2, rank=1, shuffle=False))
        [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        replicas = get_world_size() if num_replicas is None else num_replicas
        self.num_replicas = as_count(replicas, "num_replicas")
        self.rank = get_rank() if rank is None else as_int(rank, "rank")
        if not 0 <= self.rank < self.num_replicas:
            raise InvalidArgument(
                f"rank must be from 0 to {self.num_replicas - 1}, got {self.rank}"
            )
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = as_int(seed, "seed")
        self.drop_last = drop_last
        self.epoch = 0

    @property
    def num_samples(self) -> int:
        """The number of indices that each process gets."""
        return count_batches(self.dataset, self.num_replicas, self.drop_last)

    @property
    def total_size(self) -> int:
        """The number of indices that all processes get together."""
        return self.num_samples * self.num_replicas

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch, and with it the order."""
        self.epoch = as_int(epoch, "epoch")

    def state_dict(self) -> dict[str, int]:
        """Return what fixes the order. It has no rank, so one process can save for all."""
        return {"seed": self.seed, "epoch": self.epoch}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Go back to the order that `state_dict` described."""
        self.seed, self.epoch = state_dict["seed"], state_dict["epoch"]

    def _draw_epoch(self) -> Order:
        size, rank, step = len(self.dataset), self.rank, self.num_replicas
        if size > MOST_AT_ONCE and not self.shuffle:
            return computed(len(self), lambda places: (rank + step * places) % size)
        if size > MAX_DIMENSION:
            shuffled = LongPermutation(size, self._generator())
            return computed(len(self), lambda places: shuffled.at((rank + step * places) % size))
        if self.shuffle:
            order = randperm(size, self._generator(), device=CPU)
        else:
            order = arange(size, device=CPU)
        turns = arange(self.total_size, device=CPU)[rank::step]
        return whole(gather(order, 0, turns, mode="wrap"))

    def _generator(self) -> Generator:
        return Generator().manual_seed(self.seed + self.epoch)
