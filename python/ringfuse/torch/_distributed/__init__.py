"""The back end "ringfuse" of torch.distributed, over the groups of the C interface."""

import torch


def register_backend() -> None:
    """Does nothing a second time, or with a PyTorch that has no torch.distributed or is older than 2.1."""
    if (
        not torch.distributed.is_available()
        or torch.__version__ < (2, 1)
        or hasattr(torch.distributed.Backend, "RINGFUSE")
    ):
        return
    from ringfuse.torch._distributed import start_up

    start_up.register()
