"""A real Prometheus that scrapes the operator."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml
from tests.cluster.harness import CHART
from tests.support import missing

PANELS = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]


@contextmanager
def scraping(cluster, folder):
    if not shutil.which("prometheus"):
        missing("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def ask(path, **query):
        with urlopen(f"http://{address}/api/v1/{path}?{urlencode(query)}") as answer:
            return json.load(answer)["data"]

    with (
        cluster.system.forwarded("service/shardflow", 8080) as operator,
        cluster.system.forwarded("service/shardflow-lifecycle", 8080) as lifecycles,
    ):
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CHART / "monitoring/alerts.yaml")],
            "scrape_configs": [{"job_name": "shardflow", "static_configs": [{"targets": [operator, lifecycles]}]}],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        argv = ["prometheus", f"--web.listen-address={address}", "--log.level=error"]
        with subprocess.Popen(argv, cwd=folder) as server:
            try:
                yield ask
            finally:
                server.kill()


def values_in(prometheus, namespace, query):
    """The values of a dashboard's query."""
    for variable, value in {"$namespace": namespace, "$workflow": ".*", "$__rate_interval": "10m"}.items():
        query = query.replace(variable, value)
    return [float(series["value"][1]) for series in prometheus("query", query=query)["result"]]
