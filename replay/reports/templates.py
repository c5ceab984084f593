"""Renders a self-contained page, which may run no script but its own and may load nothing."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from replaygate.replay.reports import wording
from replaygate.schemas.printable import one_line

_FOLDER = Path(__file__).parent


def render(template: str, *, style: str, script: str | None = None, **context: Any) -> str:
    code = _asset(script) if script else ""
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    styles = Markup(_asset("page.css") + _asset(style))
    return _environment().get_template(template).render(policy=policy, style=styles, script=Markup(code), **context)


def _asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _embedded(value: object) -> Markup:
    """JSON that cannot end the script element around it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "line": one_line}
    environment.globals |= {"wording": wording}
    return environment
