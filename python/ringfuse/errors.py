"""What can go wrong, beside the `ValueError` of a call that is wrong by itself."""


class EngineError(RuntimeError):
    """A collective has failed. Horovod calls this `HorovodInternalError`."""


class MismatchError(EngineError, ValueError):
    """The ranks' calls do not fit. All that took part get this, and may go on."""


class UnsupportedError(NotImplementedError):
    """A part of Horovod that ringfuse leaves out."""
