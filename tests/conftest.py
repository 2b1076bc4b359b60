import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from shardflow.store.objects import Store
from tests.project import Project
from tests.support import missing

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Public test data, which is kept outside the repository."""
    folder = Path(os.environ.get("SHARDFLOW_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing(f"the public test data ({folder})")
    return folder


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The AWS_* variables of a MinIO server on loopback that has a bucket named `test`.

    To try another server, set SHARDFLOW_TEST_S3 to those variables as a JSON object.
    """
    from minio import Minio

    if other := os.environ.get("SHARDFLOW_TEST_S3"):
        yield json.loads(other)
        return
    if not shutil.which("minio"):
        missing("minio")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    user, password = "test-user", uuid.uuid4().hex
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", tmp_path_factory.mktemp("minio")]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            client = Minio(f"127.0.0.1:{port}", user, password, secure=False, region="us-east-1")
            for tries_left in reversed(range(100)):
                try:
                    client.make_bucket("test")
                    break
                except Exception:
                    if not tries_left:
                        raise
                    time.sleep(0.2)
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": user,
                "AWS_SECRET_ACCESS_KEY": password,
                "AWS_REGION": "us-east-1",
            }
        finally:
            server.kill()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def s3_store(minio, monkeypatch):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    return Store(f"s3://test/{uuid.uuid4().hex}")


@pytest.fixture(params=["store", "s3_store"])
def any_store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def any_project(tmp_path, any_store):
    return Project(tmp_path, any_store.url)


@pytest.fixture(scope="session")
def shell_image():
    """An image with a shell, which Docker or Podman already has."""
    if not (image := os.environ.get("SHARDFLOW_TEST_SHELL_IMAGE")):
        missing("an image for container bodies (SHARDFLOW_TEST_SHELL_IMAGE)")
    return image
