"""What each namespace gets with its first resource: a bucket, its keys, a life-cycle token and a NetworkPolicy."""

import asyncio
import base64
import hashlib
import time
from collections import defaultdict
from typing import Any
from urllib.parse import urlsplit

import urllib3
from minio import Minio, MinioAdmin
from minio.credentials.providers import StaticProvider
from minio.error import MinioAdminException, MinioException

from shardflow.api.protocol import PROGRESS_PORT, STORE_SECRET, STORE_VARIABLE
from shardflow.controller.children import MANAGED
from shardflow.controller.keys import derive
from shardflow.controller.kube import NETWORK_POLICIES, SECRETS, ApiError, Kube, Object, label_of
from shardflow.controller.settings import BundledStore, Settings
from shardflow.controller.trouble import Trouble, refusal
from shardflow.lifecycle import access
from shardflow.store.objects import Store

_REGION = "us-east-1"
_PATIENCE = 3
_CHECK_AGAIN_AFTER = {True: 30, False: 1}  # seconds, by whether the last check passed
_ACTIONS = (
    *("GetObject", "PutObject", "DeleteObject", "ListBucket", "GetBucketLocation", "ListenBucketNotification"),
    *("AbortMultipartUpload", "ListMultipartUploadParts", "ListBucketMultipartUploads"),
)


def bucket_name(namespace: str) -> str:
    """No namespace can be named so as to get another's bucket: the two forms differ in their tenth character."""
    name = f"shardflow-{namespace}"
    return name if len(name) <= 63 else f"shardflow0{hashlib.sha256(namespace.encode()).hexdigest()[:40]}"


class Tenants:
    def __init__(self, kube: Kube, settings: Settings) -> None:
        self._kube = kube
        self._settings = settings
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._checked: dict[str, tuple[float, Trouble | None]] = {}
        self._admin_lock = asyncio.Lock()  # MinIO's admin protocol takes 64 MiB for each request it encrypts

    async def prepare(self, namespace: str) -> Trouble | None:
        """Makes the namespace ready for runs, or says why it is not."""
        async with self._locks[namespace]:
            until, trouble = self._checked.get(namespace, (0, None))
            if time.monotonic() >= until:
                trouble = await self._check(namespace)
                self._checked[namespace] = (time.monotonic() + _CHECK_AGAIN_AFTER[trouble is None], trouble)
            return trouble

    async def store(self, namespace: str) -> Store | None:
        """The namespace's bucket, unless the operator has no keys for it or its Secret names another server."""
        secret = await self._kube.get(SECRETS, namespace, STORE_SECRET)
        variables = self._bundled_variables(namespace) if self._is_ours(secret) else _variables(secret)
        location = variables.get(STORE_VARIABLE, "")
        # A tenant writes this Secret, and must not be able to point the operator at a file or a server of its choice.
        keys = {name: variables.get(name, "") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        region = variables.get("AWS_REGION", _REGION)
        if (
            variables.get("AWS_ENDPOINT_URL", "") != self._settings.endpoint
            or not location.startswith("s3://")
            or not region.replace("-", "").isalnum()
            or not all(keys.values())
        ):
            return None
        options = keys | {"AWS_ENDPOINT_URL": self._settings.endpoint, "AWS_REGION": region}
        return Store(location, options, patience=_PATIENCE)

    async def _check(self, namespace: str) -> Trouble | None:
        try:
            if self._settings.network_policies:
                await self._kube.create(NETWORK_POLICIES, namespace, _network_policy(self._settings))
            if service := self._settings.lifecycle:
                token = access.namespace_token(service.admin_token.get_secret_value().strip(), namespace)
                variables = {access.URL_VARIABLE: service.url, access.TOKEN_VARIABLE: token}
                found = await self._kube.get(SECRETS, namespace, access.SECRET)
                await self._keep_secret(namespace, access.SECRET, variables, found)
            secret = await self._kube.get(SECRETS, namespace, STORE_SECRET)
            if self._settings.bundled and self._is_ours(secret):
                await self._provide(namespace, self._settings.bundled, secret)
            elif not _variables(secret).get(STORE_VARIABLE, "").startswith("s3://"):
                return Trouble(
                    "NoCredentials",
                    f"namespace '{namespace}' has no store: create the Secret {STORE_SECRET} in it, with "
                    f"{STORE_VARIABLE}=s3://BUCKET and that bucket's AWS_* variables",
                )
        except ApiError as error:
            if isinstance(meaning := refusal(error), Trouble):
                return meaning
            raise
        except (MinioException, MinioAdminException, urllib3.exceptions.HTTPError) as error:
            cause = getattr(error, "reason", None) or error
            return Trouble("StoreUnavailable", f"the store at {self._settings.endpoint} does not answer: {cause}")
        return None

    async def _provide(self, namespace: str, root: BundledStore, secret: Object | None) -> None:
        variables = self._bundled_variables(namespace)
        if not await asyncio.to_thread(_has_bucket, variables):
            async with self._admin_lock:
                await asyncio.to_thread(_make_bucket_and_user, variables, root)
        await self._keep_secret(namespace, STORE_SECRET, variables, secret)

    async def _keep_secret(self, namespace: str, name: str, variables: dict[str, str], secret: Object | None) -> None:
        if secret is None:
            manifest = {"metadata": {"name": name, "labels": MANAGED}, "stringData": variables}
            await self._kube.create(SECRETS, namespace, manifest)
        elif not variables.items() <= _variables(secret).items():
            await self._kube.patch(SECRETS, namespace, name, {"stringData": variables})

    def _is_ours(self, secret: Object | None) -> bool:
        """Whether the namespace uses the bundled store. It may bring its own, in a Secret without our label."""
        labelled = secret is None or all(label_of(secret, label) == value for label, value in MANAGED.items())
        return labelled and self._settings.bundled is not None

    def _bundled_variables(self, namespace: str) -> dict[str, str]:
        return {
            STORE_VARIABLE: f"s3://{bucket_name(namespace)}",
            "AWS_ACCESS_KEY_ID": bucket_name(namespace),
            "AWS_SECRET_ACCESS_KEY": derive(self._settings.seed.get_secret_value(), "bucket", namespace).hex()[:40],
            "AWS_ENDPOINT_URL": self._settings.endpoint,
            "AWS_REGION": _REGION,
        }


def _variables(secret: Object | None) -> dict[str, str]:
    data = (secret or {}).get("data") or {}
    return {name: base64.b64decode(value).decode(errors="replace") for name, value in data.items()}


def _connection(variables: dict[str, str], user: str, key: str) -> dict[str, Any]:
    return {
        "endpoint": urlsplit(variables["AWS_ENDPOINT_URL"]).netloc,
        "credentials": StaticProvider(user, key),
        "secure": False,
        "region": _REGION,
        "http_client": urllib3.PoolManager(timeout=urllib3.Timeout(connect=_PATIENCE, read=10), retries=0),
    }


def _has_bucket(variables: dict[str, str]) -> bool:
    """The bucket, its user and its policy share one name."""
    name = variables["AWS_ACCESS_KEY_ID"]
    try:
        return Minio(**_connection(variables, name, variables["AWS_SECRET_ACCESS_KEY"])).bucket_exists(name)
    except MinioException:
        return False  # the user does not exist yet


def _make_bucket_and_user(variables: dict[str, str], root: BundledStore) -> None:
    name = variables["AWS_ACCESS_KEY_ID"]
    as_root = _connection(variables, root.root_user, root.root_password.get_secret_value())
    client, admin = Minio(**as_root), MinioAdmin(**as_root)
    if not client.bucket_exists(name):
        client.make_bucket(name)
    statement = {
        "Effect": "Allow",
        "Action": [f"s3:{action}" for action in _ACTIONS],
        "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
    }
    admin.policy_add(name, policy={"Version": "2012-10-17", "Statement": [statement]})
    admin.user_add(name, variables["AWS_SECRET_ACCESS_KEY"])
    admin.policy_set(name, user=name)


def _network_policy(settings: Settings) -> Object:
    """Ingress only: a rule that allowed egress would widen whatever limits the tenant has set."""
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": settings.namespace}},
        "podSelector": {"matchLabels": settings.labels},
    }
    return {
        "metadata": {"name": "shardflow-runs", "labels": MANAGED},
        "spec": {
            "podSelector": {"matchLabels": MANAGED},
            "policyTypes": ["Ingress"],
            "ingress": [
                {"from": [{"podSelector": {"matchLabels": MANAGED}}]},
                {"from": [operator], "ports": [{"port": PROGRESS_PORT}]},
            ],
        },
    }
