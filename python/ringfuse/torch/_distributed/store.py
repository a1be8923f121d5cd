"""The key-value store that PyTorch wants for each job. ringfuse does not use it, but groups of Gloo or NCCL do."""

from __future__ import annotations

import functools
import socket
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ringfuse.torch._context import context
from ringfuse.torch._objects import broadcast_object


class _LazyStore(dist.Store):
    """Connects on first use, so that a job that never uses it needs no network but MPI's."""

    def __init__(self, host: str, port: int, timeout: timedelta) -> None:
        super().__init__()
        self._connect = functools.partial(dist.TCPStore, host, port, timeout=timeout, wait_for_workers=False)

    @functools.cached_property
    def _client(self) -> dist.Store:
        return self._connect()

    def clone(self) -> dist.Store:
        return self._connect()


def _forward(name: str) -> Any:
    return lambda self, *arguments: getattr(self._client, name)(*arguments)


for _name in ("add", "check", "compare_set", "delete_key", "get", "list_keys", "num_keys", "set", "wait"):
    setattr(_LazyStore, _name, _forward(_name))

# PyTorch keeps only the C++ half of a store that is written in Python.
_clients: list[_LazyStore] = []
_server: list[dist.Store] = []


def _serve(timeout: timedelta) -> tuple[dist.Store, tuple[str, int]]:
    """Listens on a free port: on all interfaces as torchrun does, or on loopback if the job has one node."""
    is_one_node = max(context().nodes) == 0
    listener = socket.create_server(("127.0.0.1" if is_one_node else "", 0), backlog=socket.SOMAXCONN)
    port = listener.getsockname()[1]
    server = dist.TCPStore(
        "127.0.0.1", port, is_master=True, timeout=timeout, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    return server, ("127.0.0.1" if is_one_node else socket.gethostname(), port)


def shared_store(timeout: timedelta) -> dist.Store:
    """All ranks call this. Rank 0 serves the store until the next call."""
    server, address = _serve(timeout) if context().rank == 0 else (None, None)
    host, port = broadcast_object(address, 0, name="torch.distributed.store")
    _server[:] = [] if server is None else [server]
    _clients.append(_LazyStore(host, port, timeout))
    return _clients[-1]
