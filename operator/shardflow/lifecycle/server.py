"""`python -m shardflow.lifecycle.server`: the life-cycle service of a cluster, as one process on one volume."""

import asyncio
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from aiohttp import web

from shardflow.errors import InputError, ShardflowError
from shardflow.lifecycle.access import ADMIN_TOKEN_VARIABLE
from shardflow.lifecycle.routes import Routes
from shardflow.lifecycle.service import Settings
from shardflow.store.locks import locked

PORT = 8080
_SHORTEST_ADMIN_TOKEN = 32


async def serve(folder: Path, host: str, port: int, admin_token: str, settings: Settings) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(32))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    routes = Routes(folder, admin_token, settings)
    runner = web.AppRunner(routes.application(), access_log=None, shutdown_timeout=10)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        click.echo(f"listening on port {runner.addresses[0][1]}")
        await stop.wait()
    finally:
        await runner.cleanup()
        await asyncio.to_thread(routes.tenants.close)


@click.command()
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), required=True, help="The volume.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=PORT, show_default=True)
def main(data: Path, host: str, port: int) -> None:
    """Serves life cycles. Set SHARDFLOW_LIFECYCLE_ADMIN_TOKEN, and optionally SHARDFLOW_WEBHOOKS and
    SHARDFLOW_LIFECYCLE_RETENTION."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    admin_token = os.environ.get(ADMIN_TOKEN_VARIABLE, "").strip()
    try:
        if len(admin_token) < _SHORTEST_ADMIN_TOKEN or not admin_token.isascii():
            raise InputError(f"set {ADMIN_TOKEN_VARIABLE} to at least {_SHORTEST_ADMIN_TOKEN} random ASCII characters")
        with locked(data / "server.lock", wait=False) as held:
            if not held:
                raise InputError(f"another server is using {data}: run one replica")
            asyncio.run(
                serve(data / "namespaces", host, port, admin_token, Settings.from_environment(shared_host=True))
            )
    except (ShardflowError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
