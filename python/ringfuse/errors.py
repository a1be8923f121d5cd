"""The package's exceptions. An invalid argument raises a plain `ValueError`."""


class EngineError(RuntimeError):
    """A collective has failed. Horovod calls this `HorovodInternalError`."""


class MismatchError(EngineError, ValueError):
    """The ranks' calls do not match. Every rank that took part gets this, and may continue."""


class UnsupportedError(NotImplementedError):
    """A part of Horovod that ringfuse leaves out."""
