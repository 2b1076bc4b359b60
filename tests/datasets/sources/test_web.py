import ipaddress
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tests.project import dataset, python, workflow

from shardflow.datasets.sources.listing import list_source, local_copy
from shardflow.errors import InputError, ShardflowError, StoreError

TOKEN = {"AUTHORIZATION": "Bearer secret-token\n"}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """A file with a key and a certificate for 127.0.0.1 that is its own authority."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "test.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        status, headers = self.server.answers.get(self.path.partition("?")[0], (404, {}))
        self.send_response(status)
        for name, value in ({"Content-Length": "4"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"a\n1\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority)
    servers = []

    def serve(answers):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answers, server.authorizations, server.url = answers, [], f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch(url, folder):
    [file] = list_source(url, TOKEN)
    with local_copy(file, TOKEN, folder) as path:
        return file, path.read_bytes()


def test_a_file_is_described_and_fetched(serve, tmp_path):
    server = serve({"/d/a%20b.csv": (200, {})})
    file, content = fetch(f"{server.url}/d/a%20b.csv?signature=secret", tmp_path)
    assert (file.name, file.size, content) == ("a b.csv", 4, b"a\n1\n")
    assert "secret" not in repr(file)
    assert server.authorizations == ["Bearer secret-token"] * 2


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({"ETag": "1"}, {"ETag": "1"}, True),
        ({"ETag": "1"}, {"ETag": "2"}, False),
        ({"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}, True),
        ({}, {}, False),
    ],
)
def test_only_a_validator_says_that_nothing_changed(serve, first, second, same):
    server = serve({"/a.csv": (200, first)})
    before = list_source(f"{server.url}/a.csv", {})
    server.answers["/a.csv"] = (200, second)
    assert (list_source(f"{server.url}/a.csv", {}) == before) == same


def test_authorization_stays_with_its_server(serve, tmp_path):
    other = serve({"/c.csv": (200, {})})
    server = serve({"/a.csv": (302, {"Location": "b.csv"}), "/b.csv": (307, {"Location": f"{other.url}/c.csv"})})
    assert fetch(f"{server.url}/a.csv", tmp_path)[1] == b"a\n1\n"
    assert (set(server.authorizations), set(other.authorizations)) == ({"Bearer secret-token"}, {None})


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ((404, {}), InputError, "answered 404"),
        ((401, {}), InputError, "check AUTHORIZATION"),
        ((503, {}), StoreError, "answered 503"),
        ((200, {"Content-Length": "99"}), StoreError, "cannot fetch"),
        ((302, {"Location": "/a.csv?secret"}), InputError, "redirects more than"),
        ((302, {"Location": "http://127.0.0.1/a.csv?secret"}), InputError, "must use https://"),
    ],
)
def test_failures_are_explained_without_secrets(serve, tmp_path, answer, error, message):
    with pytest.raises(error, match=message) as caught:
        fetch(serve({"/a.csv": answer}).url + "/a.csv?signature=secret", tmp_path)
    assert "secret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_an_unknown_authority_is_refused(serve, monkeypatch, tmp_path):
    server = serve({"/a.csv": (200, {})})
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
        fetch(f"{server.url}/a.csv", tmp_path)
    assert not server.authorizations


@pytest.mark.parametrize("url", ["{}/*.csv?secret", "{}/{{x}}.csv", "{}x/a?secret"])
def test_addresses_that_name_no_file(serve, url):
    with pytest.raises(ShardflowError) as caught:
        list_source(url.format(serve({}).url), TOKEN)
    assert "secret" not in str(caught.value)


def test_a_workflow_takes_its_source_file_input_and_code_from_the_web(serve, project):
    server = serve({path: (200, {"ETag": "1"}) for path in ("/rows.csv", "/more.csv", "/notes.txt")})
    inputs = {"t": {"dataset": "d"}, "more": {"file": f"{server.url}/more.csv"}}
    body = python("def run(t, more): return {'rows': len(t), 'more': more.name, 'code': open('notes.txt').read()}")
    resources = (
        dataset("d", ["a"], source={"uri": f"{server.url}/rows.csv"}),
        workflow({"name": "t", "inputs": inputs, "python": body}, code=f"{server.url}/notes.txt"),
    )
    assert [project.run(*resources).datasets["d"].version for _ in range(2)] == [0, 0]
    assert project.tuples() == [(1, "more.csv", "a\n1\n")]
