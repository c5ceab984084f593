"""Rewrites the JSON Schema and the reference in configuration.md from the settings' docstrings."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from replaygate.schemas.config.schema import json_schema

Json = dict[str, Any]

DOCS = Path(__file__).parent
MARK = "<!-- What follows is written by docs/reference.py. -->\n"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def generated() -> dict[Path, str]:
    schema = json_schema()
    introduction = (DOCS / "configuration.md").read_text("utf-8").partition(MARK)[0]
    reference = "".join(tables("", schema, schema["$defs"]))
    return {
        DOCS / "replaygate.schema.json": json.dumps(schema, indent=2) + "\n",
        DOCS / "configuration.md": introduction + MARK + reference,
    }


def tables(path: str, section: Json, definitions: Json, heading: str = "") -> Iterator[str]:
    rows, nested = [], []
    for name, setting in section.get("properties", {}).items():
        own = f"{path}.{name}".lstrip(".")
        meaning = " ".join(setting.get("description", "").split())
        if table := table_of(own, setting):
            inner, brackets, reference = table
            title = f"\n### `{brackets}`\n" + (f"\n{meaning}\n" if meaning else "")
            nested += tables(inner, definitions[reference.rpartition("/")[2]], definitions, title)
        else:
            default = "required" if name in section.get("required", ()) else default_of(setting)
            cells = (f"`{name}`", type_of(setting), default, meaning)
            rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n")
    if rows:
        yield from (heading, "\n| Setting | Type | Default | Meaning |\n|---|---|---|---|\n", *rows)
    yield from nested


def table_of(path: str, setting: Json) -> tuple[str, str, str] | None:
    """For a setting that is itself a table: its path, its header in TOML, and its definition."""
    match setting:
        case {"$ref": reference} | {"anyOf": [{"$ref": reference}, *_]} if is_section(reference):
            return path, f"[{path}]", reference
        case {"additionalProperties": {"$ref": reference}} if is_section(reference):
            return f"{path}.NAME", f"[{path}.NAME]", reference
        case {"items": {"$ref": reference}} if is_section(reference):
            return path, f"[[{path}]]", reference
    return None


def is_section(reference: str) -> bool:
    return not reference.endswith("JsonValue")


def type_of(setting: Json) -> str:
    match setting:
        case {"anyOf": options}:
            return " or ".join(type_of(option) for option in options if option.get("type") != "null")
        case {"enum": values}:
            return " or ".join(f"`{json.dumps(value)}`" for value in values)
        case {"type": "array", "items": items}:
            return "list of " + re.sub(r"^\w+", r"\g<0>s", type_of(items))
        case {"type": "object"}:
            return "table"
        case {"type": kind}:
            return " ".join(
                [kind, ", ".join(f"{sign} {setting[key]:g}" for key, sign in BOUNDS.items() if key in setting)]
            ).strip()
    return "any"


def default_of(setting: Json) -> str:
    return "" if setting.get("default") in (None, [], {}) else f"`{json.dumps(setting['default'])}`"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
