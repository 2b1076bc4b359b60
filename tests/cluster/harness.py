"""Drives a real cluster through the commands that a user types."""

import base64
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families
from tests.support import missing, wait_until

from shardflow.api.protocol import POD_NAME_VARIABLE
from shardflow.api.runs import ENDED
from shardflow.store.objects import Store
from shardflow.workspace.kubectl import Kubectl

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm" / "shardflow"
SYSTEM = "shardflow-system"
TEST_LABEL = "shardflow.io/test"
WORKFLOWS, DATASETS = "workflows.shardflow.io", "collectionaldatasets.shardflow.io"
MODELS = "lifecyclemodels.shardflow.io"


def command(*argv, stdin=None, check=True, timeout=400, variables=None):
    # kubectl finds its plug-in on PATH.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path} | (variables or {})
    argv = list(map(str, argv))
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=timeout, env=variables)
    assert not check or done.returncode == 0, f"{' '.join(argv)} ended with {done.returncode}:\n{done.stderr}"
    return done


until = partial(wait_until, timeout=120, pause=0.25)


def manifest(documents):
    return "".join(f"---\n{json.dumps(document)}\n" for document in documents)


def workflow(name, *tasks, **spec):
    return resource("Workflow", name, tasks=list(tasks), **spec)


def resource(kind, name, **spec):
    return {"apiVersion": "shardflow.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def python(name, source, **fields):
    return {"name": name, "python": {"source": source}} | fields


def numbers(count):
    """A task with one row for each key `n` below `count`."""
    return {"name": "numbers", "sql": f"SELECT range AS n FROM range({count})", "keys": ["n"]}


# For task code: `pause("x")` leaves the object at-x in the store, and returns once the test has put go-x there.
PAUSE = """
import os, time
from shardflow.store.objects import Store
from shardflow.workspace.kubectl import Kubectl

def pause(gate):
    store = Store("s3://" + os.environ["AWS_ACCESS_KEY_ID"])
    store.put(f"at-{gate}", os.uname().nodename.encode())
    while not store.exists(f"go-{gate}"):
        time.sleep(0.2)
"""


def paused_pod(store, gate):
    until(lambda: store.exists(f"at-{gate}"), timeout=180, about=lambda: f"no task reached '{gate}' in {store.url}")
    return store.get(f"at-{gate}").decode()


def process_of(pod):
    """A pod's first process. It ignores SIGSTOP from inside the pod, so the node must share this machine's kernel."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get(POD_NAME_VARIABLE) == pod:
            return process
    return missing("access to the node's processes")


@dataclass(frozen=True)
class Namespace:
    name: str

    @classmethod
    def create(cls, name):
        """It refuses any pod that is not `restricted`, so every test checks ours."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted", TEST_LABEL: "true"}
        cls(name).apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        return cls(name)

    def kubectl(self, *argv, **options):
        return command("kubectl", "--namespace", self.name, *argv, **options)

    def shardflow(self, *argv, **options):
        return command("kubectl", "shardflow", *argv, "--namespace", self.name, **options)

    def apply(self, *documents, **options):
        return self.kubectl("apply", "-f", "-", stdin=manifest(documents), **options)

    def get(self, *argv):
        return json.loads(self.kubectl("get", *argv, "-o", "json").stdout)

    def status(self, name, kind=WORKFLOWS):
        return self.get(kind, name).get("status", {})

    def watch(self, name, holds, timeout=180, kind=WORKFLOWS):
        """The first status for which `holds` is true. It sees every write, and costs nothing between them."""
        argv = ["kubectl", "get", "--namespace", self.name, kind, name, "--watch", f"--request-timeout={timeout}s"]
        template = '--output=jsonpath={.metadata.generation} {.status}{"\\n"}'
        status, deadline = {}, time.monotonic() + timeout
        while time.monotonic() < deadline:  # the API server may end a watch at any time
            with subprocess.Popen([*argv, template], stdout=subprocess.PIPE, text=True) as watching:
                try:
                    for line in watching.stdout:
                        generation, _, text = line.partition(" ")
                        status = json.loads(text.strip() or "{}")
                        if status.get("observedGeneration") == int(generation) and holds(status):
                            return status
                finally:
                    watching.kill()
            time.sleep(0.2)
        raise AssertionError(f"{self.name}/{name} did not get there: {status}\n{self.kubectl('get', 'pods').stdout}")

    def reaches(self, name, holds, **options):
        status = self.watch(name, lambda status: holds(status) or status["phase"] in ENDED, **options)
        assert holds(status), status
        return status

    def ends(self, name, phase="Succeeded", **options):
        return self.reaches(name, lambda status: status["phase"] == phase, **options)

    def shows(self, name, reason, **options):
        return self.reaches(name, lambda status: any(run["reason"] == reason for run in status["runs"]), **options)

    def pods(self, component=None):
        selector = f"app.kubernetes.io/component={component}" if component else "shardflow.io/owner"
        return [pod for pod in self.get("pods", "-l", selector)["items"] if "deletionTimestamp" not in pod["metadata"]]

    def pod_names(self, component=None):
        return sorted(pod["metadata"]["name"] for pod in self.pods(component))

    def force_delete(self, *pods):
        self.kubectl("delete", "pod", *pods, "--force", "--grace-period=0", "--ignore-not-found")

    def leftovers(self):
        return self.kubectl("get", "pods,jobs,configmaps,secrets", "-l", "shardflow.io/owner", "-o", "name").stdout

    def is_cleaned_up(self):
        return until(lambda: not self.leftovers(), timeout=90, pause=1, about=self.leftovers)

    def run(self, *documents, flags=(), **options):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "run.yaml").write_text(manifest(documents))
            return self.shardflow("run", folder, "-o", "json", *flags, **options)

    def rows(self, dataset):
        return json.loads(self.shardflow("get", dataset, "-o", "json").stdout)

    def report(self, name):
        return json.loads(self.shardflow("status", name, "-o", "json").stdout)

    def doctor(self, **options):
        """Its findings by check."""
        done = self.shardflow("doctor", "-o", "json", check=False, **options)
        assert done.stdout, done.stderr
        findings = {finding["check"]: finding for finding in json.loads(done.stdout)}
        assert done.returncode == any(finding["verdict"] == "failed" for finding in findings.values())
        return findings

    def events(self):
        return self.get("events", "--field-selector", "source=shardflow")["items"]

    def secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self.get("secret", name)["data"].items()}

    @contextmanager
    def impersonating(self, user):
        config = json.loads(command("kubectl", "config", "view", "--minify", "--flatten", "-o", "json").stdout)
        config["users"][0]["user"]["as"] = user
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(config, file)
            file.flush()
            yield {"KUBECONFIG": file.name}

    @contextmanager
    def forwarded(self, target, port):
        argv = ["kubectl", "port-forward", "--namespace", self.name, target, f":{port}"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as forwarding:
            try:
                yield re.search(r"127\.0\.0\.1:\d+", forwarding.stdout.readline())[0]
            finally:
                forwarding.kill()

    @contextmanager
    def store(self):
        self.kubectl("wait", "--for=create", "secret/shardflow-store", "--timeout=120s")
        variables = self.secret("shardflow-store")
        with Kubectl().forward(SYSTEM, "shardflow-minio-0", 9000) as port:
            endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
            yield Store(variables["SHARDFLOW_STORE"], variables | endpoint, patience=5)


@dataclass(frozen=True)
class Cluster:
    image: str
    minio_image: str
    system = Namespace(SYSTEM)

    def install(self, *settings, namespace=SYSTEM, release="shardflow", chart=CHART):
        """From the packaged chart. Pods ask for little CPU, so that a small node runs many tests at once."""
        repository, _, tag = self.image.rpartition(":")
        images = f"image.repository={repository},image.tag={tag},minio.image={self.minio_image}"
        values = [word for value in (images, "runs.resources.requests.cpu=20m", *settings) for word in ("--set", value)]
        # Tests scale and patch what Helm installed, which server-side apply would then refuse to take back.
        forcing = ["--force-conflicts"] if "--force-conflicts" in command("helm", "upgrade", "--help").stdout else []
        with tempfile.TemporaryDirectory() as folder:
            command("helm", "package", chart, "--destination", folder)
            [archive] = Path(folder).iterdir()
            command("helm", "upgrade", "--install", release, archive, "-n", namespace, "--wait", *values, *forcing)

    def tenant(self, purpose):
        return Namespace.create(f"{purpose}-{secrets.token_hex(2)}")

    def remove_tenants(self, wait=False):
        selector = f"{TEST_LABEL},kubernetes.io/metadata.name!={SYSTEM}"
        command("kubectl", "delete", "namespaces", "-l", selector, f"--wait={str(wait).lower()}")

    def metrics(self):
        [pod] = self.system.pod_names("operator")
        text = command("kubectl", "get", "--raw", f"/api/v1/namespaces/{SYSTEM}/pods/{pod}:8080/proxy/metrics").stdout
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def metric(self, name, **labels):
        return sum(s.value for s in self.metrics() if s.name == name and labels.items() <= s.labels.items())
