"""The names of `horovod.torch.sync_batch_norm`."""

from ringfuse.torch._sync_batch_norm import SyncBatchNorm

__all__ = ["SyncBatchNorm"]
