"""The operator's process: kopf's watches, and the HTTP endpoints for Prometheus and the kubelet.

kopf's handlers only wake a resource's loop, which compares what should exist with what does.
"""

import asyncio
import dataclasses
import itertools
import logging
import os
import time
from typing import Any

import kopf
from aiohttp import web
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from prometheus_client.aiohttp import make_aiohttp_handler

from shardflow.controller.children import OWNER_LABEL
from shardflow.controller.kube import JOBS, PODS, Api, Kube, allow_deepest_json
from shardflow.controller.manager import LOOP_TYPES, Manager
from shardflow.controller.resource_loop import ResourceLoop
from shardflow.controller.settings import Settings

HTTP_PORT = 8080


def _watches(manager: Manager, server: str) -> tuple[kopf.OperatorRegistry, kopf.OperatorSettings]:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.networking.connect_timeout = 5
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = itertools.repeat(1)
    settings.watching.server_timeout = 60
    settings.watching.client_timeout = 70

    @kopf.on.login(registry=registry)
    def log_in(**_: Any) -> kopf.ConnectionInfo | None:
        """kopf would look the server up by name, and so stop with the cluster's DNS."""
        account = kopf.login_with_service_account(settings=settings)
        return account and dataclasses.replace(account, server=server)

    def watch_resources(loop_type: type[ResourceLoop[Any]]) -> None:
        api = Api.of(loop_type.kind)

        @kopf.on.event(api.version, api.plural, id=api.plural, registry=registry)
        async def handle(event: Any, **_: Any) -> None:
            manager.resource_event(loop_type, event["object"], deleted=event["type"] == "DELETED")

    def watch_children(api: Api) -> None:
        settings.watching.label_selectors[api.version, api.plural] = OWNER_LABEL

        @kopf.on.event(api.version, api.plural, id=api.plural, registry=registry)
        async def handle(event: Any, **_: Any) -> None:
            manager.child_event(api, event["object"])

    for loop_type in LOOP_TYPES:
        watch_resources(loop_type)
    watch_children(PODS)
    watch_children(JOBS)
    return registry, settings


async def _serve_http(manager: Manager) -> web.AppRunner:
    async def health(_: web.Request) -> web.Response:
        illness = manager.illness(time.monotonic())
        return web.Response(status=503 if illness else 200, text=illness or "ok")

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", make_aiohttp_handler())])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=HTTP_PORT).start()
    return runner


async def main() -> None:
    allow_deepest_json()
    settings = Settings.from_environment(os.environ)
    configuration = Configuration()
    config.load_incluster_config(configuration)
    async with ApiClient(configuration) as client:
        manager = Manager(settings, Kube(client))
        await manager.start()
        http = await _serve_http(manager)
        resync = asyncio.create_task(manager.resync_forever())
        orders = asyncio.create_task(manager.services.liaisons.await_orders_forever())
        registry, kopf_settings = _watches(manager, configuration.host)
        try:
            await kopf.operator(
                registry=registry,
                settings=kopf_settings,
                standalone=True,
                clusterwide=not settings.single_namespace,
                namespaces=[settings.namespace] if settings.single_namespace else (),
            )
        finally:
            resync.cancel()
            orders.cancel()
            await manager.stop()
            await http.cleanup()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)
    asyncio.run(main())
