"""Whether the current user can run workflows in the current namespace. It creates nothing in Kubernetes."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from shardflow.api.base import GROUP, VERSION
from shardflow.api.manifests import KINDS
from shardflow.api.protocol import STORE_SECRET
from shardflow.errors import ShardflowError, one_line
from shardflow.lifecycle import access
from shardflow.lifecycle.client import Client
from shardflow.workspace.cluster import RESOURCES, Cluster
from shardflow.workspace.doctor.findings import Finding, attempt, probe_store
from shardflow.workspace.kubectl import Forbidden, Kubectl

Object = dict[str, Any]

_OLDEST_KUBERNETES = (1, 30)
_PATIENCE = 5
_OPERATORS = "--selector=app.kubernetes.io/name=shardflow,app.kubernetes.io/component=operator"
_INSTALL = "helm install shardflow helm/shardflow --namespace shardflow-system --create-namespace"
_FORWARDING = "have an admin add you to the chart's {}.clients, which allows this one port-forward"
_TAKEN_BY_RUNS = re.compile(r"(count/)?(pods|secrets|configmaps)|(requests\.|limits\.)?(cpu|memory)")
_OWN_RESOURCES = [RESOURCES[kind] for kind in KINDS]
_RIGHTS = (
    *((verb, resource) for resource in _OWN_RESOURCES for verb in ("get", "watch", "create", "patch", "delete")),
    *(("get", f"secrets/{name}") for name in (STORE_SECRET, access.SECRET)),
)


def examine(cluster: Cluster) -> Iterator[Finding]:
    """Stops at a failure that would only repeat itself in the later checks."""
    kubectl = cluster.kubectl
    for check in (_server, _definitions, _namespace):
        yield (finding := check(kubectl))
        if finding.verdict == "failed":
            return
    namespace = kubectl.namespace()
    operator = None
    try:
        operator = _operator_of(kubectl, namespace)
    except Forbidden:
        yield Finding("operator", "warning", "you may not see its Deployment", "if runs stay Pending, ask its admin")
    else:
        yield _operator_health(operator, namespace)
    yield from _needs_of_pods(kubectl, namespace, _settings(operator)["podDefaults"] if operator else {})
    yield (finding := _permissions(kubectl, namespace))
    if finding.verdict == "ok":
        yield _store(cluster, operator)
        yield from _life_cycles(cluster)


def _server(kubectl: Kubectl) -> Finding:
    try:
        found = json.loads(kubectl("get", "--raw=/version", f"--request-timeout={_PATIENCE}s"))["gitVersion"]
    except ShardflowError as error:
        fix = "make `kubectl version` work: check KUBECONFIG, --context and your login"
        return Finding("cluster", "failed", one_line(error), fix)
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST_KUBERNETES:
        fix = "upgrade the cluster to {}.{} or later".format(*_OLDEST_KUBERNETES)
        return Finding("cluster", "failed", f"Kubernetes {found} is too old", fix)
    return Finding("cluster", "ok", f"Kubernetes {found}")


def _definitions(kubectl: Kubectl) -> Finding:
    def served() -> str:
        try:
            listed = json.loads(kubectl("get", f"--raw=/apis/{GROUP}/{VERSION}"))["resources"]
        except ShardflowError as error:
            raise ShardflowError(f"the cluster does not serve {GROUP}/{VERSION}: {error}") from None
        found = {f"{resource['name']}.{GROUP}" for resource in listed}
        if absent := [resource for resource in _OWN_RESOURCES if resource not in found]:
            raise ShardflowError(f"the cluster does not know {', '.join(absent)}")
        return f"{GROUP}/{VERSION} is served"

    return attempt("definitions", served, _INSTALL)


def _namespace(kubectl: Kubectl) -> Finding:
    name = kubectl.namespace()
    try:
        if kubectl.get("namespace", name) is None:
            return Finding("namespace", "failed", f"there is no '{name}'", f"kubectl create namespace {name}")
    except Forbidden:
        return Finding("namespace", "ok", f"{name}, which you may not look up")
    return Finding("namespace", "ok", name)


def _operator_of(kubectl: Kubectl, namespace: str) -> Object | None:
    for scope in ((), ("--all-namespaces",)):
        for operator in kubectl.items("deployments", _OPERATORS, *scope):
            if not _settings(operator)["singleNamespace"] or operator["metadata"]["namespace"] == namespace:
                return operator
    return None


def _variables(operator: Object) -> dict[str, str]:
    return {each["name"]: each.get("value") for each in operator["spec"]["template"]["spec"]["containers"][0]["env"]}


def _settings(operator: Object) -> Object:
    return dict(json.loads(_variables(operator)["SHARDFLOW_SETTINGS"]))


def _operator_health(operator: Object | None, namespace: str) -> Finding:
    if operator is None:
        fix = f"use the namespace of a release with singleNamespace, or: {_INSTALL}"
        return Finding("operator", "failed", f"none serves namespace '{namespace}'", fix)
    metadata = operator["metadata"]
    name, where = f"{metadata['namespace']}/{metadata['name']}", f"--namespace {metadata['namespace']}"
    if not operator["spec"]["replicas"]:
        fix = f"kubectl scale {where} deployment/{metadata['name']} --replicas=1"
        return Finding("operator", "failed", f"{name} is scaled to zero", fix)
    if not operator["status"].get("availableReplicas"):
        return Finding(
            "operator", "failed", f"{name} has no ready pod", f"see kubectl describe pods {where} {_OPERATORS}"
        )
    theirs, ours = metadata["labels"]["app.kubernetes.io/version"], version("shardflow")
    if theirs != ours:
        detail = f"{name} is version {theirs}, and this command {ours}"
        return Finding("operator", "warning", detail, "upgrade the older of the two")
    return Finding("operator", "ok", f"{name} is ready, at version {theirs}")


def _needs_of_pods(kubectl: Kubectl, namespace: str, defaults: Object) -> Iterator[Finding]:
    """What would keep every run's pods from starting. Those who may not look are told nothing."""
    needed = [("secret", each["name"], "imagePullSecrets") for each in defaults.get("imagePullSecrets", ())]
    if account := defaults.get("serviceAccountName"):
        needed.append(("serviceaccount", account, "runs.serviceAccountName"))
    for resource, name, value in needed:
        with suppress(Forbidden):
            if kubectl.get(resource, name) is None:
                detail = f"the chart's {value} names the {resource} '{name}', which this namespace lacks"
                yield Finding("pods", "failed", detail, f"create it in namespace '{namespace}'")
    with suppress(Forbidden):
        for quota in kubectl.items("resourcequotas"):
            name, status = quota["metadata"]["name"], quota.get("status", {})
            full = [what for what, most in status.get("hard", {}).items() if status.get("used", {}).get(what) == most]
            if full := [what for what in full if _TAKEN_BY_RUNS.fullmatch(what)]:
                fix = f"raise it, or wait for room: kubectl describe quota {name} --namespace {namespace}"
                yield Finding("quota", "warning", f"'{name}' is used up for {', '.join(full)}", fix)


def _permissions(kubectl: Kubectl, namespace: str) -> Finding:
    with ThreadPoolExecutor(4) as threads:
        allowed = threads.map(lambda right: kubectl.may(*right), _RIGHTS)
    lacking: dict[str, list[str]] = {}
    for (verb, resource), is_allowed in zip(_RIGHTS, allowed, strict=True):
        if not is_allowed:
            lacking.setdefault(resource, []).append(verb)
    if not lacking:
        return Finding("permissions", "ok", "you may apply and run workflows, and read the namespace's keys")
    detail = "you may not " + "; ".join(f"{', '.join(verbs)} {resource}" for resource, verbs in lacking.items())
    fix = f"have an admin run: kubectl create rolebinding NAME -n {namespace} --clusterrole=shardflow-edit --user=YOU"
    return Finding("permissions", "failed", detail, fix)


def _store(cluster: Cluster, operator: Object | None) -> Finding:
    if cluster.kubectl.get("secret", STORE_SECRET):
        fix = f"check the store's pod or endpoint, and the Secret {STORE_SECRET}"
        return attempt("store", lambda: probe_store(cluster.store), fix, _FORWARDING.format("minio"))
    detail = f"this namespace has no Secret {STORE_SECRET}"
    create = "create it with SHARDFLOW_STORE=s3://BUCKET and that bucket's AWS_* variables"
    if operator is None:
        return Finding("store", "warning", detail, f"apply a first resource, or with an external store {create}")
    if "MINIO_ROOT_USER" in _variables(operator):
        return Finding("store", "ok", "this namespace will get its bucket with its first resource")
    return Finding("store", "failed", detail, create)


def _life_cycles(cluster: Cluster) -> Iterator[Finding]:
    def answers() -> str:
        with Client(*cluster.lifecycle_service(), patience=_PATIENCE) as client:
            client.status()
        return "the service takes this namespace's token"

    if cluster.kubectl.get("secret", access.SECRET):
        fix = "check the life-cycle pod, in the operator's namespace"
        yield attempt("life cycles", answers, fix, _FORWARDING.format("lifecycle"))
