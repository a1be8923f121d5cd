"""`ElasticSampler`."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sized

from torch.utils.data import Sampler

from ringfuse.torch._job_info import rank, size


class ElasticSampler(Sampler):
    """Divides a data set among the ranks, and after a restart divides what the epoch has left.

    Put it into the TorchState, call `record_batch` after each batch, and `set_epoch` at the end of each epoch. The
    order is Horovod's, and does not depend on the number of ranks.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int = 0) -> None:
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Starts that epoch from its first sample."""
        self.load_state_dict({"epoch": epoch, "processed_num": 0})

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        """Notes that each rank has used another `batch_size` samples."""
        self.processed_num += batch_size * self.num_replicas

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch = state_dict["epoch"]
        self.processed_num: int = state_dict["processed_num"]
        self.reset()

    def reset(self) -> None:
        self.rank, self.num_replicas = rank(), size()
        order = list(range(len(self.dataset)))
        if self.shuffle:
            random.Random(self.seed + self.epoch).shuffle(order)
        self.remaining_indices = order[self.processed_num :]
        self.num_samples = -(-len(self.remaining_indices) // self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        # As in DistributedSampler, the first samples fill up the last round, so that all ranks take as many steps.
        left = self.remaining_indices
        self.indices = [left[place % len(left)] for place in range(self.rank, self.total_size, self.num_replicas)]
        return iter(self.indices)

    def __len__(self) -> int:
        return self.num_samples
