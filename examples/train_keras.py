"""A Horovod script for Keras with one line changed: KERAS_BACKEND=torch mpirun -np 2 python train_keras.py"""

import keras
import numpy as np
import torch

import ringfuse.keras as hvd  # In place of: import horovod.keras as hvd

hvd.init()
if torch.cuda.is_available():
    torch.cuda.set_device(hvd.local_rank())
keras.utils.set_random_seed(hvd.rank())

points = np.random.normal(size=(2560, 2)).astype("float32")
is_outside = (np.linalg.norm(points, axis=1) > 1).astype("float32")

model = keras.Sequential([keras.layers.Dense(64, activation="relu"), keras.layers.Dense(1, activation="sigmoid")])
optimizer = hvd.DistributedOptimizer(keras.optimizers.AdamW(0.05, global_clipnorm=1))
model.compile(optimizer, "binary_crossentropy", metrics=["accuracy"])

callbacks = [
    hvd.callbacks.BroadcastGlobalVariablesCallback(0),
    hvd.callbacks.LearningRateWarmupCallback(initial_lr=0.05, warmup_epochs=1),
]
history = model.fit(points, is_outside, batch_size=128, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)
if hvd.rank() == 0:
    print(f"validation accuracy on {hvd.size()} ranks: {history.history['val_accuracy'][-1]:.3f}")
