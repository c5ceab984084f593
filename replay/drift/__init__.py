"""The nightly replay: what it measures, what it remembers, and when it raises an alert."""
