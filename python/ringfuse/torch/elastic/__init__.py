"""Horovod's elastic mode, on top of `ringfuse run`.

MPI does not outlive a rank, so a failure ends all processes, and `ringfuse run` starts the script again. A commit is
therefore a file, from which `run` restores the state before it calls the training function.
"""

from ringfuse.torch.elastic import sampler, state
from ringfuse.torch.elastic._base import ObjectState, State
from ringfuse.torch.elastic._run import run
from ringfuse.torch.elastic.sampler import ElasticSampler
from ringfuse.torch.elastic.state import TorchState

__all__ = ["ElasticSampler", "ObjectState", "State", "TorchState", "run", "sampler", "state"]
