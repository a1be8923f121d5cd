"""Runs the tests in keras_ranks/ on every rank of one job, so that Keras is imported only once."""

from pathlib import Path

import pytest

LOAD_WITHOUT_RINGFUSE = """
import sys
sys.modules["ringfuse"] = None
import keras, numpy as np
model = keras.saving.load_model(f"{sys.argv[1]}/model.keras")
saved = np.load(f"{sys.argv[1]}/outputs.npz")
np.testing.assert_array_equal(model.predict(saved["inputs"], verbose=0), saved["outputs"])
model.fit(saved["inputs"], saved["outputs"], verbose=0)
print(type(model.optimizer).__name__, int(model.optimizer.iterations.value))
"""


@pytest.fixture
def keras_python(python, tmp_path):
    """Keeps Keras away from the user's own settings."""
    if python("-c", "import importlib.metadata as m; m.version('keras')", ranks=None).status:
        pytest.skip("needs Keras 3 in the Python of RINGFUSE_TEST_TORCH")
    return lambda *arguments, **options: python(*arguments, KERAS_HOME=str(tmp_path), KERAS_BACKEND="torch", **options)


def test_on_every_rank_and_then_without_ringfuse(keras_python, tmp_path):
    folder = Path(__file__).parent / "keras_ranks"
    arguments = ["-m", "pytest", "-xq", "--disable-warnings", "-p", "no:cacheprovider", "--confcutdir", folder, folder]
    variables = {"RINGFUSE_TEST_SHARED": str(tmp_path), "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": "300"}
    ended = keras_python(*arguments, ranks=3, **variables)
    assert ended.with_status(0).output.count(" passed") == 3
    loaded = keras_python("-c", LOAD_WITHOUT_RINGFUSE, tmp_path, ranks=None).with_status(0)
    assert loaded.output.split() == ["Adam", "4"]


@pytest.mark.parametrize(
    "version, source, expected",
    [
        ("3.9.0", "class backend: backend = lambda: 'jax'", "Keras is set to jax. Set KERAS_BACKEND=torch"),
        ("3.9.0", "raise ModuleNotFoundError(name='tensorflow')", "is set to tensorflow. Set KERAS_BACKEND=torch"),
        ("2.15.0", "", "this is Keras 2.15.0. Run: pip install"),
        ("2.15.0", "raise ModuleNotFoundError(name='tensorflow.compat')", "this is Keras 2.15.0. Run: pip install"),
        ("3.9.0", "raise ModuleNotFoundError(name='keras')", "needs keras, which is not installed. Run: pip install"),
    ],
)
def test_another_keras_is_refused_with_one_error(python, tmp_path, version, source, expected):
    (tmp_path / "keras.py").write_text(f"__version__ = {version!r}\n{source}\n")
    (tmp_path / f"keras-{version}.dist-info").mkdir()
    (tmp_path / f"keras-{version}.dist-info/METADATA").write_text(f"Name: keras\nVersion: {version}\n")
    (tmp_path / "train.py").write_text("import ringfuse.keras\n")
    errors = python(tmp_path / "train.py", ranks=None).with_status(1).errors
    assert errors.count("Traceback") == 1 and expected in errors.splitlines()[-1]
