"""Hooks that let a framework's tools be answered from the recording."""
