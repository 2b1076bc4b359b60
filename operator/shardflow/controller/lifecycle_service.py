"""Calls to the life-cycle service. Unlike its client's they take no thread, so its silence holds up no run."""

from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from shardflow.controller.settings import LifecycleService
from shardflow.errors import InputError, StoreError
from shardflow.lifecycle.access import NAMESPACE_HEADER
from shardflow.lifecycle.client import failure_of

_CONNECT_SECONDS = 3


async def call(
    service: LifecycleService | None, namespace: str, operation: str, patience: float = 60, /, **arguments: object
) -> Any:
    """Tries once. Raises Refused if the service will not do it, and StoreError if it cannot."""
    if service is None:
        raise InputError("the life-cycle service is not installed: set lifecycle.enabled in the chart's values")
    headers = {"Authorization": f"Bearer {service.admin_token.get_secret_value().strip()}", NAMESPACE_HEADER: namespace}
    timeout = aiohttp.ClientTimeout(total=patience, connect=_CONNECT_SECONDS)
    url = f"{service.url}/v1/{operation}"
    try:
        async with aiohttp.request("POST", url, data=to_json(arguments), headers=headers, timeout=timeout) as response:
            content = await response.read()
    except (aiohttp.ClientError, TimeoutError):
        raise StoreError(f"the life-cycle service at {service.url} does not answer") from None
    if response.status != 200:
        raise failure_of(response.status, content)
    return from_json(content)
