"""These tests install the chart in the cluster that KUBECONFIG names, and delete pods there. Use one you can spare."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.cluster.harness import SYSTEM, Cluster, Namespace
from tests.support import missing

_AT_ONCE = 5
_OUTCOMES = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "concurrent(batch): mostly waits, so it runs beside the others of its batch")


@pytest.fixture(scope="session")
def cluster():
    images = [os.environ.get(name) for name in ("SHARDFLOW_TEST_IMAGE", "SHARDFLOW_TEST_MINIO_IMAGE")]
    if not all(images) or not shutil.which("helm") or not shutil.which("kubectl"):
        missing("a cluster (helm, kubectl, SHARDFLOW_TEST_IMAGE and SHARDFLOW_TEST_MINIO_IMAGE)")
    cluster = Cluster(*images)
    Namespace.create(SYSTEM)
    cluster.install()
    yield cluster
    if not os.environ.get("SHARDFLOW_TEST_KEEP"):
        cluster.remove_tenants()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """The first test of a batch starts them all. They take `cluster` and their parameters, nothing else."""
    if (batch := _batch_of(pyfuncitem)) is None:
        return None
    outcomes = pyfuncitem.session.stash.setdefault(_OUTCOMES, {})
    if pyfuncitem not in outcomes:
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            for item in pyfuncitem.session.items:
                if _batch_of(item) == batch:
                    parameters = item.callspec.params if hasattr(item, "callspec") else {}
                    outcomes[item] = threads.submit(item.obj, pyfuncitem.funcargs["cluster"], **parameters)
    outcomes[pyfuncitem].result()
    return True


def _batch_of(item):
    marker = item.get_closest_marker("concurrent")
    return marker and marker.args
