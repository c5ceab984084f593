"""Scores a candidate's replay, and decides from the scores."""
