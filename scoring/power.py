"""How many cases a verdict takes."""

import math

ALPHA = 0.05


def fewest_cases(margin: float) -> int:
    """With fewer, even a flawless candidate leaves a drop of `margin` plausible."""
    return math.ceil(math.log(ALPHA) / math.log(1 - margin))


def default_cases(margin: float) -> int:
    """A size that leaves room for an agent's noise."""
    return 3 * fewest_cases(margin)
