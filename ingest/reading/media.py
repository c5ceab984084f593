"""Reads images, audio and files, as any provider or framework writes them, into GenAI parts."""

from typing import Any

from replaygate.schemas.jsontext import dumps
from replaygate.schemas.messages import Part

_HOLDERS = ("image_url", "input_audio", "inline_data", "inlineData", "file_data", "fileData", "file")
_HOLDERS_IN_BEDROCK = ("image", "document", "video")
_CONTENTS = ("url", "uri", "file_uri", "fileUri", "data", "base64", "bytes", "content", "binary_content")
_MIME_TYPES = ("mime_type", "mimeType", "media_type", "mediaType")
_MODALITIES = ("image", "audio", "video")
_URI_SCHEMES = ("http://", "https://", "gs://", "s3://", "file://")

MEDIA_KEYS = frozenset((*_HOLDERS, *_HOLDERS_IN_BEDROCK))
MEDIA_MARKS = frozenset((*_MIME_TYPES, "modality", "bytes"))
"""An object with one of these keys holds media."""
MEDIA_TYPES = frozenset(
    "audio audio-url binary blob document document-url file image image-url image_url input_audio input_file "
    "input_image media uri video video-url".split()
)


def read_media(item: dict[str, Any]) -> Part:
    if item.get("type") in ("blob", "uri", "file") and "modality" in item:
        return Part("media", dumps(item))
    fields = dict(item)
    for key in (*_HOLDERS, *_HOLDERS_IN_BEDROCK, "source"):
        while isinstance(fields.get(key), dict):
            fields.update(fields.pop(key))
    hint = str(item.get("type") or next(iter(item)))
    content = _first_text(fields, (*_CONTENTS, "image_url", "image", "file_data"))
    mime_type = _first_text(fields, _MIME_TYPES)
    if content and content.startswith("data:") and ";base64," in content[:200]:
        mime_type, _, content = content.removeprefix("data:").partition(";base64,")
    modality = next((kind for kind in _MODALITIES if kind in (mime_type or hint)), "document")
    if not mime_type and (form := _first_text(fields, ("format",))):
        mime_type = f"{modality if modality in _MODALITIES else 'application'}/{form}"
    if content and fields.get("type") != "text":
        kind, key = ("uri", "uri") if content.startswith(_URI_SCHEMES) else ("blob", "content")
    elif content := _first_text(fields, ("file_id",)):
        kind, key = "file", "file_id"
    else:
        return Part("other", dumps(item))
    part = {"type": kind, "modality": modality, "mime_type": mime_type, key: content}
    part |= {extra: fields.get(extra) for extra in ("detail", "filename")}
    return Part("media", dumps({name: value for name, value in part.items() if value is not None}))


def _first_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value for key in keys if isinstance(value := fields.get(key), str) and value), None)
