"""The whole job on a bundled agent."""
