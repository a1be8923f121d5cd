import keras
import ml_dtypes
import numpy as np
import pytest
import torch

import ringfuse.keras as hvd
from ringfuse import UnsupportedError


def test_allreduce(rank, size):
    total = size * (size - 1) // 2
    own = np.arange(6.0).reshape(2, 3).T[::-1]
    np.testing.assert_array_equal(hvd.allreduce(own + rank), own + total / size)
    assert hvd.allreduce(rank, average=False) == total
    assert hvd.allreduce([rank, -rank], op=hvd.Max).tolist() == [size - 1, 0]
    assert hvd.allreduce(1.0, op=hvd.Sum, prescale_factor=2, postscale_factor=3) == 6 * size
    assert hvd.allreduce(np.float32(1 + 2**-12), compression=hvd.Compression.fp16) == 1


def test_a_result_has_the_kind_of_the_value(rank):
    assert list(range(hvd.broadcast(rank + 2, 0))) == [0, 1]
    assert hvd.broadcast(torch.tensor([rank]), 1).equal(torch.tensor([1]))
    assert hvd.broadcast(keras.Variable([float(rank)]), 1).equal(torch.tensor([1.0]))
    narrow = hvd.broadcast(np.array(rank + 0.5, ml_dtypes.bfloat16), 1)
    assert narrow.dtype == ml_dtypes.bfloat16 and narrow == 1.5


def test_allgather_and_reducescatter(rank, size):
    assert hvd.allgather([rank] * (rank + 1)).tolist() == [each for each in range(size) for _ in range(each + 1)]
    assert hvd.reducescatter(np.arange(size), op=hvd.Sum).tolist() == [rank * size]


def test_refusals():
    with pytest.raises(ValueError, match="broadcast_object"):
        hvd.broadcast("text", 0)
    with pytest.raises(ValueError, match="`op` alone"):
        hvd.allreduce(1, average=True, op=hvd.Sum)
    with pytest.raises(ValueError, match="model.weights"):
        hvd.broadcast_variables([np.zeros(1)], 0)
    with pytest.raises(UnsupportedError, match="BroadcastGlobalVariablesCallback"):
        hvd.broadcast_global_variables(0)
    with pytest.raises(UnsupportedError, match="ringfuse run"):
        hvd.elastic.KerasState(None)
