"""Tokens. The operator derives each namespace's from the one admin secret, so the service stores none."""

import hmac
import re

NAMESPACE_HEADER = "Shardflow-Namespace"
SECRET = "shardflow-lifecycle"  # in each namespace, holding the next two
URL_VARIABLE = "SHARDFLOW_LIFECYCLE_URL"
TOKEN_VARIABLE = "SHARDFLOW_LIFECYCLE_TOKEN"
NAMESPACE_VARIABLE = "SHARDFLOW_LIFECYCLE_NAMESPACE"  # needed only with the admin token
NODE_VARIABLE = "SHARDFLOW_NODE"
ADMIN_TOKEN_VARIABLE = "SHARDFLOW_LIFECYCLE_ADMIN_TOKEN"
TASK_VARIABLES = (URL_VARIABLE, TOKEN_VARIABLE, NAMESPACE_VARIABLE, NODE_VARIABLE)
"""What a task's code needs to publish transitions."""


def is_namespace(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) is not None


def namespace_token(admin_token: str, namespace: str) -> str:
    return f"{namespace}.{hmac.new(admin_token.encode(), f'namespace/{namespace}'.encode(), 'sha256').hexdigest()}"


def same_token(expected: str, token: str) -> bool:
    return token.isascii() and hmac.compare_digest(expected, token)


def namespace_of(admin_token: str, token: str) -> str | None:
    namespace = token.partition(".")[0]
    genuine = is_namespace(namespace) and same_token(namespace_token(admin_token, namespace), token)
    return namespace if genuine else None
