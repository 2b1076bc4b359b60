"""CloudEvents 1.0 over HTTP: events from other systems as publications, and ours as webhook bodies."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import Field
from pydantic_core import from_json, to_json

from shardflow.api.base import Model
from shardflow.api.lifecycle import LifecycleSpec
from shardflow.errors import InputError, suggest
from shardflow.lifecycle.messages import Event, Publication

STRUCTURED = "application/cloudevents+json"
_BATCHED = "application/cloudevents-batch+json"


class CloudEvent(Model):
    specversion: Literal["1.0"]
    id: str = Field(min_length=1)
    source: str = Field(min_length=1)
    type: str
    subject: str
    data: Any = None
    data_base64: str | None = Field(None, alias="data_base64")


def as_cloud_event(event: Event) -> bytes:
    return to_json(
        {
            "specversion": "1.0",
            "id": f"{event.sequence}-{event.time.timestamp():.6f}",
            "source": f"/shardflow/{event.model}",
            "type": f"io.shardflow.lifecycle.{event.transition}",
            "subject": event.item,
            "time": event.time,
            "datacontenttype": "application/json",
            "data": event.document(),
        }
    )


def parse_request(content_type: str, headers: Mapping[str, str], body: bytes) -> list[CloudEvent]:
    """Reads the structured, batched or binary content mode."""
    try:
        content = from_json(body) if body and content_type.endswith("json") else None
    except ValueError as error:
        raise InputError(f"the CloudEvent is not valid JSON: {error}") from None
    if content_type == _BATCHED and isinstance(content, list):
        documents = content
    elif content_type in (STRUCTURED, _BATCHED):
        documents = [content]
    else:
        fields = {name[3:].lower(): unquote(value) for name, value in headers.items() if name[:3].lower() == "ce-"}
        opaque = base64.b64encode(body).decode() if body and content is None else None
        documents = [fields | {"data": content, "data_base64": opaque}]
    return [CloudEvent.parse(document, "CloudEvent") for document in documents]


def as_publications(model: str, spec: LifecycleSpec, event: CloudEvent) -> list[Publication]:
    """An event that is sent again gives the same ids, and so has no second effect."""
    mapped = {collector.cloud_event: collector.publish for collector in spec.collectors if collector.cloud_event}
    if event.type not in mapped:
        raise InputError(f"model '{model}' has no collector for the type '{event.type}': {suggest(event.type, mapped)}")
    payload = {"data": event.data, "dataBase64": event.data_base64}
    attributes = event.data if isinstance(event.data, dict) else {k: v for k, v in payload.items() if v is not None}
    key = hashlib.sha256(to_json([model, event.source, event.id])).hexdigest()[:32]
    return [
        Publication(model=model, item=event.subject, transition=name, attributes=attributes, id=f"cloud/{key}/{step}")
        for step, name in enumerate(mapped[event.type])
    ]
