import os
from pathlib import Path

import keras
import pytest

import ringfuse.keras as hvd

pytest_plugins = ["skips"]


@pytest.fixture(autouse=True)
def job():
    hvd.init()
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def rank(job):
    return hvd.rank()


@pytest.fixture
def size(job):
    return hvd.size()


@pytest.fixture
def shared():
    """A folder that all ranks see."""
    return Path(os.environ["RINGFUSE_TEST_SHARED"])
