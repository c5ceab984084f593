"""Freezes suites and replays candidates against them."""
