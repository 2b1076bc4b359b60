"""Models, a clock and a real server process for the life-cycle tests."""

import asyncio
import os
import subprocess
import sys
import time

import yaml

from shardflow.api.lifecycle import LifecycleSpec
from shardflow.controller import lifecycle_service
from shardflow.controller.settings import LifecycleService
from shardflow.lifecycle.access import namespace_token
from shardflow.lifecycle.client import Client

ADMIN = "0123456789abcdef" * 2

FILES = """
places: [Stored]
transitions:
  - {name: store, from: [Created], to: [Stored]}
  - {name: replicate, from: [Stored], to: [Stored, Stored]}
  - {name: lose, from: [Stored], to: []}
  - {name: archive, from: [Stored], compose: tape}
  - {name: expire, from: [Stored], to: [Terminated], after: 30d}
"""
TAPE = "{places: [OnTape], transitions: [{name: write, from: [Created], to: [OnTape]}]}"
DAY = 86400


def spec(text=FILES, **more):
    return LifecycleSpec.parse(yaml.safe_load(text) | more, "test")


def places(lifecycles, item, model="files"):
    return {token.replica: token.place for token in lifecycles.show(model, item).tokens}


def transitions(lifecycles, item, model="files"):
    return [event.transition for event in lifecycles.show(model, item).history]


class Clock:
    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


class Server:
    def __init__(self, folder, **variables):
        self.folder, self.variables, self.port = folder, variables, 0

    def __enter__(self):
        command = [sys.executable, "-m", "shardflow.lifecycle.server", "--data", self.folder, "--port", str(self.port)]
        variables = os.environ | {"SHARDFLOW_LIFECYCLE_ADMIN_TOKEN": ADMIN} | self.variables
        self.process = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
        self.port = int(self.process.stdout.readline().split()[-1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def admin(self, namespace=None):
        return Client(self.url, ADMIN, namespace)

    def as_operator(self, namespace, operation, **arguments):
        service = LifecycleService(url=self.url, admin_token=ADMIN)
        return asyncio.run(lifecycle_service.call(service, namespace, operation, 90, **arguments))

    def tenant(self, namespace, **options):
        return Client(self.url, namespace_token(ADMIN, namespace), **options)
