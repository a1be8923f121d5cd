import keras
import numpy as np
from keras import layers
from keras.optimizers import Adam
from twins import assert_same_weights, distributed, fit_alone, fit_on_ranks, flat, mlp, plain, samples, shard

import ringfuse.keras as hvd


def test_a_model_is_saved_for_plain_keras(rank, shared):
    """../test_keras.py loads it in a process without ringfuse."""
    model = distributed(Adam(), lambda: mlp(layers.BatchNormalization(synchronized=True)))
    fit_on_ranks(model)
    if rank == 0:
        model.save(shared / "model.keras")
        np.savez(shared / "outputs.npz", inputs=samples(1)[0], outputs=model.predict(samples(1)[0], verbose=0))
    hvd.barrier()
    assert hvd.load_model(shared / "model.keras").layers[1].synchronized is True


def test_the_root_alone_loads_a_model_and_all_resume(rank, shared):
    model, twin = distributed(Adam(0.01)), plain(Adam(0.01))
    fit_on_ranks(model)
    if rank == 0:
        model.save(shared / "resumed.keras")
    model = hvd.load_model(shared / "resumed.keras") if rank == 0 else distributed(Adam(0.5))
    fit_on_ranks(model, initial_epoch=1, epochs=2)
    fit_alone(twin, epochs=2)
    assert_same_weights(model, twin)


def test_backup_and_restore_on_the_root(rank, shared):
    backup = keras.callbacks.BackupAndRestore(str(shared / "backup"), delete_checkpoint=False)
    callbacks = [*([backup] if rank == 0 else []), hvd.callbacks.BroadcastGlobalVariablesCallback(0)]
    for epochs in (1, 2):
        model = distributed(Adam(0.01))
        model.fit(*shard(samples()), 4, epochs, callbacks=callbacks, shuffle=False, verbose=0)
    twin = plain(Adam(0.01))
    fit_alone(twin, epochs=2)
    assert_same_weights(model, twin)


def test_the_first_rank_saves_the_best_model(rank, shared):
    model, twin, path = distributed(), plain(), shared / f"best{rank}.keras"
    score = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(score=[2, 1, 3][epoch]))
    fit_on_ranks(
        model, samples(1), [score, hvd.callbacks.BestModelCheckpoint("score", mode="min", filepath=path)], epochs=3
    )
    fit_alone(twin, samples(1), epochs=2)
    assert path.exists() == (rank == 0)
    if rank == 0:
        np.testing.assert_allclose(flat(keras.saving.load_model(path).weights), flat(twin.weights), rtol=0, atol=1e-6)
