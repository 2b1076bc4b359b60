import json
import shutil
import socket

import pytest
from tests.support import missing


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def unreachable_cluster(tmp_path, closed_port, monkeypatch):
    """kubectl, with a cluster that refuses connections."""
    if not shutil.which("kubectl"):
        missing("kubectl")
    config = {
        "clusters": [{"name": "down", "cluster": {"server": f"http://127.0.0.1:{closed_port}"}}],
        "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "current-context": "down",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
