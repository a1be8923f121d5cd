"""Where this rank is in the job, and what the build has."""

from collections import Counter

from ringfuse._library import library
from ringfuse.torch._job import job


def rank() -> int:
    return job().rank


def size() -> int:
    return job().size


def local_rank() -> int:
    """This rank's place on its node."""
    nodes = job().nodes
    return nodes[: rank()].count(nodes[rank()])


def local_size() -> int:
    nodes = job().nodes
    return nodes.count(nodes[rank()])


def _nodes_with_this_place() -> list[int]:
    place = local_rank()
    return sorted(node for node, ranks in Counter(job().nodes).items() if ranks > place)


def cross_rank() -> int:
    """This rank's place among those with its local rank."""
    return _nodes_with_this_place().index(job().nodes[rank()])


def cross_size() -> int:
    return len(_nodes_with_this_place())


def is_homogeneous() -> bool:
    """Whether all nodes have as many ranks."""
    return len(set(Counter(job().nodes).values())) == 1


def mpi_threads_supported() -> bool:
    """Whether the program may call MPI too, as through mpi4py."""
    return bool(library.ringfuse_has_thread_multiple(job().engine))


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
