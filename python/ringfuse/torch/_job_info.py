"""This rank's position in the job, and the features of the build."""

from collections import Counter

from ringfuse._library import library
from ringfuse.torch._context import context


def rank() -> int:
    return context().rank


def size() -> int:
    return context().size


def local_rank() -> int:
    """This rank's index among the ranks of its node."""
    nodes = context().nodes
    return nodes[: rank()].count(nodes[rank()])


def local_size() -> int:
    nodes = context().nodes
    return nodes.count(nodes[rank()])


def _nodes_with_this_local_rank() -> list[int]:
    index = local_rank()
    return sorted(node for node, ranks in Counter(context().nodes).items() if ranks > index)


def cross_rank() -> int:
    """This rank's index among the ranks that have its local rank."""
    return _nodes_with_this_local_rank().index(context().nodes[rank()])


def cross_size() -> int:
    return len(_nodes_with_this_local_rank())


def is_homogeneous() -> bool:
    """Whether all nodes have the same number of ranks."""
    return len(set(Counter(context().nodes).values())) == 1


def mpi_threads_supported() -> bool:
    """Whether the program may call MPI too, as through mpi4py."""
    return bool(library.ringfuse_has_thread_multiple(context().engine))


def cuda_built() -> bool:
    return bool(library.ringfuse_has_module(b"cuda"))


def nccl_built() -> int:
    """NCCL's version, as in 22705, or 0."""
    return int(library.ringfuse_nccl_version())


def _always() -> bool:
    return True


def _never() -> bool:
    return False


mpi_built = mpi_enabled = _always
gloo_built = gloo_enabled = ccl_built = ddl_built = rocm_built = _never
