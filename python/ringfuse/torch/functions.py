"""The names of `horovod.torch.functions`."""

from ringfuse.torch._objects import allgather_object, broadcast_object, broadcast_parameters
from ringfuse.torch._optimizer_state import broadcast_optimizer_state

__all__ = ["allgather_object", "broadcast_object", "broadcast_optimizer_state", "broadcast_parameters"]
