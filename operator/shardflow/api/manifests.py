"""The resources in a set of manifest files."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from shardflow.api.base import GROUP, Model
from shardflow.api.dataset import CollectionalDataset, DatasetSpec
from shardflow.api.documents import read_documents
from shardflow.api.runs import secret_variable
from shardflow.api.task import Task
from shardflow.api.workflow import Workflow, WorkflowSpec
from shardflow.errors import InputError, suggest

if TYPE_CHECKING:
    from shardflow.api.lifecycle import LifecycleSpec

KINDS = ("CollectionalDataset", "Workflow", "LifecycleModel")
CONSTRUCTS = {"map": "{}", "reduce": "{by: [COLUMN]}"}
TASK_LISTS = ("tasks", "onExit")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SHARED_PARTS: dict[str, Sequence[type[Model]]] = {
    "CollectionalDataset": [DatasetSpec],
    "Workflow": [Task, WorkflowSpec],
}
"""Unless their validators are built first, every model that holds them builds its own."""


@dataclass(frozen=True)
class Document:
    path: Path
    kind: str
    name: str
    content: dict[str, Any]

    @property
    def where(self) -> str:
        return f"{self.path}: {self.kind} '{self.name}'"


class _Texts(Model):
    """A Secret or a ConfigMap."""

    data: dict[str, str] = Field(default_factory=dict)
    string_data: dict[str, str] = Field(default_factory=dict)


@dataclass
class Manifests:
    documents: list[Document] = field(default_factory=list)
    datasets: dict[str, DatasetSpec] = field(default_factory=dict)
    workflows: dict[str, WorkflowSpec] = field(default_factory=dict)
    models: dict[str, "LifecycleSpec"] = field(default_factory=dict)
    config_maps: dict[str, dict[str, str]] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """By `secret_variable`."""

    def where(self, kind: str, name: str) -> str:
        return next(
            (each.where for each in self.documents if (each.kind, each.name) == (kind, name)), f"{kind} '{name}'"
        )

    def add(self, document: Document) -> None:
        self.documents.append(document)
        for part in _SHARED_PARTS.get(document.kind, ()):
            part.model_rebuild()
        if document.kind == "CollectionalDataset":
            self.datasets[document.name] = CollectionalDataset.parse(document.content, document.where).spec
        elif document.kind == "Workflow":
            self.workflows[document.name] = Workflow.parse(document.content, document.where).spec
            refuse_empty_constructs(document.content["spec"], document.where)
        elif document.kind == "LifecycleModel":
            from shardflow.api.lifecycle import LifecycleModel

            self.models[document.name] = LifecycleModel.parse(document.content, document.where).spec
        elif document.kind == "ConfigMap":
            self.config_maps[document.name] = _Texts.parse(document.content, document.where).data
        elif document.kind == "Secret":
            self.secrets |= {secret_variable(document.name, key): value for key, value in _secret_values(document)}


def read_manifests(paths: Sequence[Path]) -> list[Document]:
    """The documents of these files, and of the YAML files directly in these folders."""
    documents: dict[tuple[str, str], Document] = {}
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        for document in (_identified(file, content) for content in read_documents(file)):
            if (other := documents.setdefault((document.kind, document.name), document)) is not document:
                raise InputError(f"{document.where} is also defined in {other.path}: keep one")
    if not any(kind in KINDS for kind, _ in documents):
        raise InputError(f"found no {', '.join(KINDS[:-1])} or {KINDS[-1]} in {', '.join(map(str, paths))}")
    return list(documents.values())


def parse_manifests(documents: Iterable[Document]) -> Manifests:
    manifests = Manifests()
    for document in documents:
        manifests.add(document)
    return manifests


def relocated(document: Document, locate: Callable[[Document, str, bool], str]) -> Document:
    """The valid document with each local path replaced by `locate(document, path, is_code)`."""

    def moved(location: str, is_code: bool = False) -> str:
        return location if "://" in location else locate(document, location, is_code)

    def moved_task(task: dict[str, Any]) -> dict[str, Any]:
        files = {name: s | {"file": moved(s["file"])} for name, s in task.get("inputs", {}).items() if s.get("file")}
        return task | {"inputs": task["inputs"] | files} if files else task

    spec = dict(document.content.get("spec") or {})
    if document.kind == "CollectionalDataset" and spec.get("source"):
        spec["source"] = spec["source"] | {"uri": moved(spec["source"]["uri"])}
    elif document.kind == "Workflow":
        spec |= {field: [moved_task(task) for task in spec[field]] for field in TASK_LISTS if field in spec}
        if (source := (spec.get("stream") or {}).get("source", {})).get("uri"):
            spec["stream"] = spec["stream"] | {"source": source | {"uri": moved(source["uri"])}}
        code = spec.get("code")
        if location := code and (code if isinstance(code, str) else code.get("path") or code.get("uri")):
            spec["code"] = {"uri" if "://" in (location := moved(location, True)) else "path": location}
    else:
        return document
    return Document(document.path, document.kind, document.name, document.content | {"spec": spec})


def refuse_empty_constructs(spec: Any, where: str) -> None:
    """YAML reads a bare `map:` as null, which would run the body once on all rows."""
    for task in (task for part in TASK_LISTS for task in spec.get(part) or ()):
        given = [name for name in CONSTRUCTS if name in task]
        if given and all(task[name] is None for name in given):
            fix = f"write `{given[0]}: {CONSTRUCTS[given[0]]}`, or remove it for a plain task"
            raise InputError(f"{where}: task '{task['name']}': {given[0]} is empty: {fix}")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".yaml", ".yml") and not file.name.startswith("."))


def _identified(path: Path, content: Any) -> Document:
    kind = content.get("kind") if isinstance(content, dict) else None
    if not isinstance(kind, str):
        raise InputError(f"{path}: each document needs apiVersion, kind, metadata and spec, and this one has no kind")
    if kind not in KINDS and str(content.get("apiVersion")).startswith(GROUP):
        raise InputError(f"{path}: unknown kind '{kind}': {suggest(kind, KINDS)}")
    if kind in KINDS and str(content.get("apiVersion")).startswith("argoproj.io"):
        raise InputError(f"{path} is an Argo {kind}: rewrite it as docs/migrating.md shows")
    name = content["metadata"].get("name") if isinstance(content.get("metadata"), dict) else None
    if not isinstance(name, str):
        raise InputError(f"{path}: this {kind} has no name: add metadata.name, as text")
    return Document(path, kind, name, content)


def _secret_values(document: Document) -> Iterator[tuple[str, str]]:
    try:
        secret = _Texts.model_validate(document.content)
        yield from ((key, base64.b64decode(value).decode()) for key, value in secret.data.items())
    except ValueError:  # its message would quote the value
        raise InputError(
            f"{document.where}: values must be quoted text under stringData, or base64 under data"
        ) from None
    yield from secret.string_data.items()
