"""The package's exceptions. An invalid argument raises a plain `ValueError`."""


class EngineError(RuntimeError):
    """A collective has failed. Horovod calls this `HorovodInternalError`."""


class MismatchError(EngineError, ValueError):
    """The ranks' calls do not match. Every rank that took part gets this, and may continue."""


class TimedOutError(EngineError):
    """A wait of torch.distributed has run out of time. The operation is still in flight."""


class UnsupportedError(NotImplementedError):
    """A part of Horovod or of torch.distributed that ringfuse leaves out."""
