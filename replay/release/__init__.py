"""The release cycle around the gate."""
