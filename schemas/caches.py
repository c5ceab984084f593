"""Where results are kept that can be made again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    # `Path.home` would raise for a user without a home, as in some containers.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "replaygate"  # noqa: PTH111
