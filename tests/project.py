"""A folder of manifests and files with a store, driven as a user would drive it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import yaml

import shardflow
from shardflow.workspace.laptop import Laptop

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAM = str(Path(sys.executable).with_name("shardflow"))


def resource(kind, name, **spec):
    return {"apiVersion": "shardflow.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def dataset(name, keys, **spec):
    return resource("CollectionalDataset", name, keys=keys, **spec)


def workflow(*tasks, name="flow", **spec):
    """Without `outputs`, the last task's result goes to the dataset `out`."""
    spec.setdefault("outputs", {"out": {"task": tasks[-1]["name"], "dataset": "out"}})
    return resource("Workflow", name, tasks=list(tasks), **spec)


def python(source, **settings):
    return {"source": textwrap.dedent(source), **settings}


class Project:
    def __init__(self, folder, store=None):
        self.folder = folder
        self.store = str(store or folder / "store")

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def manifest(self, *resources):
        return self.file("manifest.yaml", yaml.safe_dump_all(resources, sort_keys=False))

    def attempt(self, *resources, workers=None, **parameters):
        """The last run's report, whether or not it succeeded."""
        with Laptop(self.store) as laptop:
            manifests = laptop.load([self.manifest(*resources)])
            reports = list(laptop.run(manifests, laptop.requests(manifests, [parameters], workers, ())))
        return reports[-1] if reports else None

    def run(self, *resources, **settings):
        report = self.attempt(*resources, **settings)
        assert report is None or report.phase == "Succeeded", report.failure
        return report

    def fail(self, *resources, **settings):
        report = self.attempt(*resources, **settings)
        assert report.phase == "Failed"
        return report.failure

    def write(self, name, rows, keys=(), partition_size=None, **settings):
        if partition_size:
            self.run(dataset(name, list(keys), partitionSize=partition_size))
        return shardflow.write(name, rows, keys=keys, store=self.store, **settings)

    def rows(self, name="out", **settings):
        return shardflow.read(name, "arrow", store=self.store, **settings).to_pylist()

    def tuples(self, name="out", **settings):
        return [tuple(row.values()) for row in self.rows(name, **settings)]

    def start(self, *arguments, **options):
        environment = os.environ | {"SHARDFLOW_STORE": self.store}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([PROGRAM, *map(str, arguments)], cwd=self.folder, env=environment, **pipes | options)

    def cli(self, *arguments, code=0):
        """Stdout, or stderr when the command is expected to fail."""
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=120)
        assert process.returncode == code, output + errors
        assert "shardflow/" not in errors.replace(str(self.folder), "") or "Traceback" not in errors
        return errors if code else output

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "-o", "json"))
