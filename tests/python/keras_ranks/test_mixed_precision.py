import keras
import numpy as np
import pytest
import torch
from keras.optimizers import SGD, LossScaleOptimizer
from twins import (
    BATCH,
    assert_same_weights,
    assert_trains_like,
    distributed,
    fit_on_ranks,
    flat,
    mlp,
    plain,
    samples,
    seeded,
)

import ringfuse.keras as hvd

WRAPPINGS = {
    "by compile": lambda: hvd.DistributedOptimizer(SGD(0.5)),
    "outside": lambda: LossScaleOptimizer(hvd.DistributedOptimizer(SGD(0.5))),
    "inside": lambda: hvd.DistributedOptimizer(LossScaleOptimizer(SGD(0.5))),
    "on both sides": lambda: hvd.DistributedOptimizer(LossScaleOptimizer(hvd.DistributedOptimizer(SGD(0.5)))),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_an_overflow_on_one_rank_skips_the_step_on_all(rank, size, wrapping):
    keras.config.set_dtype_policy("mixed_float16")
    model, twin, (inputs, targets) = seeded(mlp, rank), plain(), samples()
    model.compile(WRAPPINGS[wrapping](), "mse")
    targets[BATCH * size + 1] = 1e4  # In the second batch of rank 1.
    # Each step rounds a gradient below 1 to fp16, which differs for a part of the batch.
    assert_trains_like(model, twin, (inputs, targets), atol=2**-11)
    for optimizer in (model.optimizer, twin.optimizer):
        assert flat([optimizer.iterations, optimizer.dynamic_scale]).tolist() == [2, 2**14]


def test_mixed_bfloat16():
    keras.config.set_dtype_policy("mixed_bfloat16")
    assert_trains_like(distributed(), plain(), atol=2**-8)


def test_a_sum_over_passes_and_ranks_is_taken_once(size):
    optimizer = LossScaleOptimizer(hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum, backward_passes_per_step=2), 4.0)
    weight = keras.Variable([0.0])
    for gradient in (np.inf, 4, 4, 2):  # The first step is skipped, and halves the scale.
        optimizer.apply([torch.tensor([float(gradient)])], [weight])
    assert flat([weight]) == -3 * size


def test_an_overflow_of_a_local_variable_skips_the_step_on_all(rank):
    optimizer = hvd.DistributedOptimizer(LossScaleOptimizer(SGD(1.0), 4.0))
    weights = [keras.Variable([0.0]), keras.Variable([0.0])]
    optimizer.register_local_var(weights[1])
    optimizer.apply([torch.ones(1), torch.tensor([np.inf if rank == 1 else 1])], weights)
    assert flat([*weights, optimizer.dynamic_scale]).tolist() == [0, 0, 2]


def test_a_loaded_model_resumes_with_its_loss_scale(tmp_path, size):
    keras.config.set_dtype_policy("mixed_float16")
    unbroken, stopped, (inputs, targets) = distributed(SGD(0.5, 0.9)), distributed(SGD(0.5, 0.9)), samples()
    targets[BATCH * size + 1] = 1e4
    fit_on_ranks(unbroken, (inputs, targets), epochs=2)
    fit_on_ranks(stopped, (inputs, targets))
    stopped.save(tmp_path / "model.keras")
    resumed = hvd.load_model(tmp_path / "model.keras")
    fit_on_ranks(resumed, (inputs, targets))
    assert_same_weights(resumed, unbroken, atol=0)
    assert flat([resumed.optimizer.dynamic_scale]) == 2**13
