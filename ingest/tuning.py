"""Settings for a process that does nothing but ingest."""

import gc


def tune_process() -> None:
    # Records form no cycles, so frequent collections would only walk them in vain.
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)
