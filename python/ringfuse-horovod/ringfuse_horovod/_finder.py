"""The import hook that answers for `horovod` and its modules."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow down every start of Python.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_SWITCH = "RINGFUSE_AS_HOROVOD"
_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ROOT_FILE = os.path.join(_FOLDER, "horovod", "__init__.py")

# Each of these is ringfuse's module of the same name.
_ALIASES = (
    "common",
    "common.basics",
    "common.elastic",
    "common.exceptions",
    "common.process_sets",
    "common.util",
    "keras",
    "keras.callbacks",
    "keras.elastic",
    "torch",
    "torch.compression",
    "torch.elastic",
    "torch.elastic.sampler",
    "torch.elastic.state",
    "torch.functions",
    "torch.mpi_ops",
    "torch.optimizer",
    "torch.sync_batch_norm",
)
# These are files beside _ROOT_FILE, which Python finds by itself.
_OWN_MODULES = ("runner", "runner.launch", "runner.util", "runner.util.threads")


def explain_absence(name: str) -> str:
    if name.split(".")[1] in ("run", "runner"):
        remedy = "Start the script with horovodrun, mpirun or srun"
    else:
        remedy = "Use horovod.torch or horovod.keras, or install Horovod itself"
    return f"ringfuse stands in for Horovod here, and has no {name}. {remedy}"


class _AliasLoader:
    """Gives ringfuse's module a second name. A copy would have an engine, classes and exceptions of its own."""

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        import importlib

        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("horovod", "ringfuse", 1))


class HorovodFinder:
    def __init__(self) -> None:
        self._has_warned = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "horovod":
            return self._find_root()
        if name.startswith("horovod.") and getattr(sys.modules.get("horovod"), "__file__", None) == _ROOT_FILE:
            return self._find_inner(name)
        return None

    def _find_root(self) -> ModuleSpec | None:
        from importlib.util import spec_from_file_location

        choice = os.environ.get(_SWITCH, "").strip()
        if choice not in ("", "0", "1"):
            raise ValueError(f"{_SWITCH} is {choice!r}. Set it to 1 for ringfuse or 0 for Horovod, or unset it")
        if choice == "0":
            return None
        installed = None if choice == "1" else _find_installed_horovod()
        if installed is None:
            return spec_from_file_location("horovod", _ROOT_FILE)
        # Not through `warnings`, which a program may have turned into errors.
        if not self._has_warned and sys.stderr is not None:
            self._has_warned = True
            sys.stderr.write(
                f"ringfuse: warning: `import horovod` loads {installed.origin}, and not ringfuse. Set {_SWITCH}=1 for "
                "ringfuse, or 0 to keep Horovod without this warning\n"
            )
        return installed

    def _find_inner(self, name: str) -> ModuleSpec | None:
        from importlib.machinery import ModuleSpec

        inner = name.removeprefix("horovod.")
        if inner in _ALIASES:
            return ModuleSpec(name, _AliasLoader())  # type: ignore[arg-type]
        if inner in _OWN_MODULES:
            return None
        # With `name=`, Python would replace the message in `from horovod import tensorflow`.
        raise ModuleNotFoundError(explain_absence(name))


def _find_installed_horovod() -> ModuleSpec | None:
    """Asks all other finders, since an editable install has its own. A folder without `__init__.py` does not count."""
    for finder in sys.meta_path:
        if not isinstance(finder, HorovodFinder) and hasattr(finder, "find_spec"):
            spec = finder.find_spec("horovod", None)
            if spec is not None and spec.origin is not None:
                return spec
    return None
