"""`[trajectory]`: limits and permissions of the agent under test."""

import re

from pydantic import Field, field_validator

from replaygate.schemas.config.section import MODEL_NAME, Section


class TrajectoryConfig(Section):
    timeout: float = Field(default=30, gt=0)
    """Seconds that the agent may go without calling a tool or a model, or answering."""
    import_timeout: float = Field(default=120, gt=0)
    """Seconds allowed for importing the agent."""
    max_calls: int = Field(default=100, ge=1)
    """Tool calls, and model calls, in one user turn. An agent that makes more is taken to loop."""
    allow_hosts: tuple[str, ...] = ()
    """What the agent may connect to beside its models: `HOST`, `HOST:PORT`, `*.DOMAIN` or a socket's path."""
    allow_programs: tuple[str, ...] = ()
    """Names of the programs that the agent may start."""
    user_model: str | None = Field(default=None, pattern=MODEL_NAME)
    """`PROVIDER:NAME` of the model that plays the user when the recorded turns no longer fit."""
    max_simulated_turns: int = Field(default=6, ge=1)
    """Answers of the simulated user in one trial."""
    show_output: bool = False
    """Let the agent print to the terminal. What it prints is not scrubbed."""

    @field_validator("allow_hosts")
    @classmethod
    def _hosts_not_urls(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if any(re.match(r"\w+://", host) for host in hosts):
            raise ValueError("write HOST or HOST:PORT, without a scheme or a path")
        return hosts
