"""The names of `horovod.torch.optimizer`. Libraries use `_DistributedOptimizer` in annotations and `isinstance`."""

from ringfuse.torch._optimizer import DistributedOptimizer, _DistributedOptimizer

__all__ = ["DistributedOptimizer", "_DistributedOptimizer"]
