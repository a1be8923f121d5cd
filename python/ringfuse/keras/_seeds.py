"""Gives each rank its own random numbers, as each sample has in one process."""

from __future__ import annotations

import random

import keras
from keras.src.random.seed_generator import global_seed_generator

import ringfuse.torch as hvd


def separate_seeds(model: keras.Model, process_set: hvd.ProcessSet) -> None:
    """Reseeds each generator that a lower rank has too, as after `set_random_seed` or with `Dropout(seed=1)`."""
    states = [global_seed_generator().state, *(v for v in model.variables if v.name == "seed_generator_state")]
    states = list({id(state): state for state in states}.values())
    own = [tuple(state.value.tolist()) for state in states]
    lower_ranks = hvd.allgather_object(own, "keras.seeds", process_set)[: process_set.rank()]
    taken = {seed for seeds in lower_ranks for seed in seeds}
    for state, seed in zip(states, own):
        if seed in taken:
            # Keras seeds each draw with the sum of a seed and a counter. Adding the rank would only shift the draws.
            state.assign([random.Random(f"{seed} {hvd.rank()}").randrange(10**9), 0])
