"""The user's git repository."""

from pathlib import Path


def repository_of(folder: Path) -> Path:
    """Its top, or the folder itself outside of one."""
    return next((own for own in (folder, *folder.parents) if (own / ".git").exists()), folder)
