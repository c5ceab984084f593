"""Finds identifiers and replaces them with tokens."""
