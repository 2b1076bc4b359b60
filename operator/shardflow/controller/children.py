"""The objects that one resource owns: how they are labelled, and a view of them that is read again after any change."""

import asyncio
import logging
import secrets
from dataclasses import dataclass

from shardflow.api.base import GROUP, VERSION
from shardflow.controller.kube import CONFIG_MAPS, Api, ApiError, Kube, Object, is_deleted, label_of, name_of

MANAGED = {"app.kubernetes.io/managed-by": "shardflow"}
COMPONENT_LABEL = "app.kubernetes.io/component"
OWNER_LABEL = f"{GROUP}/owner"
CREW_LABEL = f"{GROUP}/crew"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Owner:
    kind: str
    namespace: str
    name: str
    uid: str

    def new_crew_name(self) -> str:
        """Short enough that a Job's name and index still make a host name with it."""
        return f"{self.name[:30].replace('.', '-').rstrip('-')}-{secrets.token_hex(4)}"

    def labels(self, crew: str, component: str) -> dict[str, str]:
        named = {f"{GROUP}/{self.kind.lower()}": self.name}
        return MANAGED | named | {OWNER_LABEL: self.uid, CREW_LABEL: crew, COMPONENT_LABEL: component}

    def reference(self) -> Object:
        return {"apiVersion": f"{GROUP}/{VERSION}", "kind": self.kind, "name": self.name, "uid": self.uid}

    def metadata(self, name: str, crew: str, component: str) -> Object:
        references = [self.reference() | {"controller": True, "blockOwnerDeletion": True}]
        return {"name": name, "labels": self.labels(crew, component), "ownerReferences": references}


class Children:
    """Watches only say that something changed. What exists is always read from the API, so no lost event misleads."""

    def __init__(self, kube: Kube, owner: Owner) -> None:
        self.kube = kube
        self.owner = owner
        self._lists: dict[Api, asyncio.Future[list[Object]]] = {}

    def forget(self, api: Api | None = None) -> None:
        self._lists = {known: found for known, found in self._lists.items() if api not in (known, None)}

    async def all(self, api: Api) -> list[Object]:
        if api not in self._lists:
            selector = f"{OWNER_LABEL}={self.owner.uid}"
            self._lists[api] = asyncio.ensure_future(
                self.kube.find(api, self.owner.namespace, metadata_only=api == CONFIG_MAPS, labelSelector=selector)
            )
        return await self._lists[api]

    async def of_crew(self, api: Api, crew: str, component: str) -> list[Object]:
        wanted = (crew, component)
        found = await self.all(api)
        return [one for one in found if (label_of(one, CREW_LABEL), label_of(one, COMPONENT_LABEL)) == wanted]

    async def create(self, api: Api, manifest: Object) -> Object | None:
        self.forget(api)
        return await self.kube.create(api, self.owner.namespace, manifest)

    async def patch(self, api: Api, name: str, change: Object) -> Object:
        self.forget(api)
        return await self.kube.patch(api, self.owner.namespace, name, change)

    async def delete(self, api: Api, things: list[Object]) -> None:
        if names := [name_of(thing) for thing in things if not is_deleted(thing)]:
            self.forget(api)
            await asyncio.gather(*(self._delete(api, name) for name in names))

    async def _delete(self, api: Api, name: str) -> None:
        """One that cannot be deleted holds nothing else up. A later pass tries again."""
        try:
            await self.kube.delete(api, self.owner.namespace, name)
        except ApiError as error:
            log.warning("cannot delete %s %s/%s: %s", api.plural, self.owner.namespace, name, error)
