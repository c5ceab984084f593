"""Runs the user's whole agent with its tools answered from the recording."""
