"""A bare `map:` must be refused, but `kubectl apply` drops nulls. It keeps the manifest in an annotation, though."""

import json
from contextlib import suppress
from typing import Any

from shardflow.api.manifests import CONSTRUCTS, LAST_APPLIED, TASK_LISTS
from shardflow.controller.kube import Object


def bare_constructs(resource: Object) -> dict[str, dict[str, None]]:
    """The null constructs that each task was last applied with."""
    applied = resource["metadata"].get("annotations", {}).get(LAST_APPLIED, "")
    if any(f'"{name}":null' in applied for name in CONSTRUCTS):
        with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):  # anyone may write it
            spec = json.loads(applied)["spec"]
            tasks = (task for part in TASK_LISTS for task in spec.get(part) or ())
            return {task["name"]: {name: None for name in CONSTRUCTS if task.get(name, True) is None} for task in tasks}
    return {}


def spec_as_written(resource: Object) -> Any:
    spec, bare = resource["spec"], bare_constructs(resource)
    parts = [part for part in TASK_LISTS if bare and part in spec]
    return spec | {part: [bare.get(task["name"], {}) | task for task in spec[part]] for part in parts}
