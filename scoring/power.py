"""The error rates that the gate is built for, and how many cases a verdict takes."""

import math
from statistics import NormalDist

FALSE_BLOCKS = 0.01
"""What the sequential test may spend on blocking an unchanged agent, over all rubrics."""
LAST_FALSE_BLOCKS = 0.005
"""The same for the test that is made when the suite runs out, and for collapses."""
FALSE_FLAGS = 0.02
"""The level at which a collapse or an overrun that cannot block is flagged."""
MISSES = 0.075
"""What it may spend on passing an agent that is worse by the margin."""
LUCK = 0.05
"""How often an agent that fails at the margin's rate may get through the smallest suite without a failure."""

quantile = NormalDist().inv_cdf
Z_95 = quantile(0.975)


def fewest_cases(margin: float) -> int:
    """With fewer, even a flawless candidate leaves a drop of `margin` plausible."""
    return math.ceil(math.log(LUCK) / math.log(1 - margin))


def default_cases(margin: float) -> int:
    """A size that leaves room for an agent's noise."""
    return 3 * fewest_cases(margin)


def detectable_drop(variance: float, cases: int, rubrics: int) -> float:
    """The drop that is shown four times in five, if one case's difference has this variance."""
    z = quantile(1 - LAST_FALSE_BLOCKS / rubrics) + quantile(0.8)
    # Even without noise, a drop is shown only by enough cases that all went the same way.
    return min(1.0, max(z * math.sqrt(variance / cases), z * z / (2 * math.log(2)) / cases))


def cases_to_pass(variance: float, margin: float) -> int:
    """The size at which an unchanged agent passes nine times in ten."""
    return math.ceil(variance * ((Z_95 + quantile(0.9)) / margin) ** 2)


def wilson(rate: float, cases: int) -> tuple[float, float]:
    """Wilson's 95% interval. The case is the unit, so repeats do not narrow it."""
    share = Z_95**2 / cases
    half = math.sqrt(share * max(rate * (1 - rate), 0) + share**2 / 4)
    return max(0.0, (rate + share / 2 - half) / (1 + share)), min(1.0, (rate + share / 2 + half) / (1 + share))


def pass_k(clean: int, repeats: int, k: int) -> float:
    """The unbiased estimate of the chance that `k` replays are all clean."""
    return math.comb(clean, k) / math.comb(repeats, k)
