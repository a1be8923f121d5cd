"""The names of `horovod.common.exceptions`. ringfuse never raises the last."""

from ringfuse.errors import EngineError as HorovodInternalError

__all__ = ["HorovodInternalError", "HorovodVersionMismatchError", "HostsUpdatedInterrupt"]


class HostsUpdatedInterrupt(RuntimeError):
    """The hosts of an elastic job change, or the job must stop. `hvd.elastic.run` catches this."""

    def __init__(self, skip_sync: bool) -> None:
        super().__init__(skip_sync)
        self.skip_sync = skip_sync


class HorovodVersionMismatchError(ImportError):
    """Horovod was compiled against another version of a framework. ringfuse is compiled against none."""

    def __init__(self, name: str, version: str, installed_version: str) -> None:
        super().__init__(f"{name} is at version {version}, but the build is for {installed_version}", name=name)
        self.version = version
        self.installed_version = installed_version
