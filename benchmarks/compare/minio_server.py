"""A real MinIO on loopback, and its own count of the requests it has served."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import urllib3
from minio import Minio
from prometheus_client.parser import text_string_to_metric_families

BUCKET = "benchmark"
_REGION = "us-east-1"


@contextmanager
def serving(parent: Path) -> Iterator[None]:
    """Sets the AWS_* variables of this process and its children."""
    if not shutil.which("minio"):
        raise SystemExit("this needs `minio` on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    user, password = "benchmark", secrets.token_hex(16)
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "UPDATE": "off", "BROWSER": "off", "SCANNER": "off"}
    settings |= {"PROMETHEUS_AUTH_TYPE": "public"}
    variables = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        command = ["minio", "server", "--quiet", "--address", address, folder]
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                retries = urllib3.Retry(100, backoff_factor=0.1, backoff_max=0.2, status_forcelist=[503])
                patient = urllib3.PoolManager(retries=retries)
                Minio(address, user, password, secure=False, region=_REGION, http_client=patient).make_bucket(BUCKET)
                os.environ.pop("AWS_SESSION_TOKEN", None)
                os.environ.update(
                    AWS_ENDPOINT_URL=f"http://{address}",
                    AWS_ACCESS_KEY_ID=user,
                    AWS_SECRET_ACCESS_KEY=password,
                    AWS_REGION=_REGION,
                )
                yield
            finally:
                server.kill()


def requests_served() -> Counter[str]:
    """By the name of the S3 call."""
    text = urllib3.request("GET", f"{os.environ['AWS_ENDPOINT_URL']}/minio/metrics/v3/api/requests").data.decode()
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return Counter({s.labels["name"]: int(s.value) for s in samples if s.name == "minio_api_requests_total"})
