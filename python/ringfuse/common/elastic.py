"""The names of `horovod.common.elastic`."""

from ringfuse.torch.elastic import ObjectState, State

__all__ = ["ObjectState", "State"]
