"""Makes `import horovod` load ringfuse. ringfuse_horovod.pth imports this whenever Python starts, so keep it light."""

import sys

from ringfuse_horovod._finder import HorovodFinder

# It comes first, since Python would take any folder named horovod, such as a checkout, for a namespace package.
sys.meta_path.insert(0, HorovodFinder())
