"""What the operator tells a pod through its environment."""

import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardflow.api import protocol
from shardflow.store.objects import Store

_SHARE_FOR_QUERIES = 0.3
DASK_CONFIG = {
    "distributed.scheduler.worker-ttl": "25s",  # a frozen worker's partitions move within a minute
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": ["distributed.http.health"],
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 0,  # or it keeps the last thousand messages of each connection
    "distributed.admin.tick.limit": "1h",
    "distributed.comm.timeouts.connect": "20s",
}


@dataclass(frozen=True)
class Pod:
    name: str
    address: str
    slots: int
    memory: int
    store: Store
    tls: Path
    folder: Path

    @classmethod
    def from_environment(cls) -> "Pod":
        env = os.environ
        return cls(
            env[protocol.POD_NAME_VARIABLE],
            env[protocol.POD_IP_VARIABLE],
            int(env[protocol.SLOTS_VARIABLE]),
            int(env[protocol.MEMORY_VARIABLE]),
            Store(env[protocol.STORE_VARIABLE]),
            Path(env.get(protocol.TLS_VARIABLE, protocol.TLS_FOLDER)),
            Path(tempfile.mkdtemp(prefix="shardflow-")),
        )

    @property
    def query_memory(self) -> int:
        return int(self.memory * _SHARE_FOR_QUERIES)

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.tls / "ca.crt")
        context.load_cert_chain(self.tls / "tls.crt", self.tls / "tls.key")
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def dask_security(self) -> Any:
        from distributed import Security

        files = {"cert": str(self.tls / "tls.crt"), "key": str(self.tls / "tls.key")}
        roles = {
            f"tls_{role}_{kind}": file for role in ("client", "scheduler", "worker") for kind, file in files.items()
        }
        return Security(require_encryption=True, tls_ca_file=str(self.tls / "ca.crt"), **roles)
