"""Gives each trial its own random numbers. Forks of one generator would draw the same, and hide all noise."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def reseeders() -> list[Callable[[], None]]:
    """One for each generator of `random` or numpy that was made since the heap was last frozen."""
    random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    seedable = (*([random.Random] if random else ()), *([numpy.RandomState] if numpy else ()))
    objects = gc.get_objects() if seedable else []
    generators = [one for one in objects if numpy and type(one) is numpy.Generator]
    return [one.seed for one in objects if issubclass(type(one), seedable)] + [partial(_renew, g) for g in generators]


def _renew(generator: Any) -> None:
    generator.bit_generator.state = type(generator.bit_generator)().state
