"""ringfuse under Horovod's name. The import hook in ringfuse_horovod supplies the inner modules."""

from typing import NoReturn

from ringfuse_horovod._finder import explain_absence

__version__ = "0.28.1"  # The release whose interface ringfuse follows. Libraries choose their calls by it.


def __getattr__(name: str) -> NoReturn:
    if name == "run":
        raise AttributeError(explain_absence("horovod.run"))
    raise AttributeError(f"module 'horovod' has no attribute {name!r}")
