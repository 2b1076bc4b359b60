import uuid

import pytest
from tests.lifecycle.helpers import TAPE, Clock, Server, spec

from shardflow.lifecycle.service import Service


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def service(tmp_path, store, clock):
    with Service(tmp_path / "log", store, clock=clock) as service:
        service.apply("files", spec())
        service.apply("tape", spec(TAPE))
        yield service


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def namespace():
    return uuid.uuid4().hex


@pytest.fixture
def remote(server, namespace):
    with server.admin(namespace) as client:
        client.apply("files", spec())
        client.apply("tape", spec(TAPE))
        yield client
        server.as_operator(namespace, "remove_namespace")


@pytest.fixture(params=["service", "remote"])
def lifecycles(request):
    return request.getfixturevalue(request.param)
