"""The LifecycleModel resource."""

import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from shardflow.api.base import Resource, ResourceName, Spec, require_distinct
from shardflow.api.quantities import Duration, duration_in_seconds
from shardflow.errors import suggest

CREATED = "Created"
TERMINATED = "Terminated"
CREATE = "create"  # the transition that puts an item's first token on Created
STORE_SCHEME = "store://"


def _check_label(label: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", label):
        raise ValueError(f"'{label}' is not a valid name: use at most 63 letters, digits, '_', '-' and '.'")
    return label


def _check_location(location: str) -> str:
    scheme, found, rest = location.partition("://")
    is_bad_url = found and (scheme not in ("s3", "store") or {"", ".", ".."} & {*rest.rstrip("/").split("/")})
    if not location or "\0" in location or is_bad_url:
        raise ValueError(f"'{location}' is not a location: write store://PREFIX, s3://BUCKET/PREFIX or a folder")
    return location.rstrip("/") or location


def _check_period(period: str) -> str:
    if duration_in_seconds(period) < 0.01:
        raise ValueError(f"'{period}' is too short: write at least 10ms")
    return period


Label = Annotated[str, AfterValidator(_check_label)]
Location = Annotated[str, Field(max_length=1024), AfterValidator(_check_location)]
Period = Annotated[str, AfterValidator(_check_period)]


class Guard(Spec):
    """A condition on a token's tags."""

    tagged: list[Label] = Field(default_factory=list, max_length=32)
    """Tags that it must all have."""
    untagged: list[Label] = Field(default_factory=list, max_length=32)
    """Tags that it must not have."""

    def admits(self, tags: tuple[str, ...]) -> bool:
        return all(tag in tags for tag in self.tagged) and not any(tag in tags for tag in self.untagged)


class Limit(Spec):
    """Throttles a transition across all items."""

    count: int = Field(ge=1, le=1_000_000)
    """The most firings in any window of length `per`."""
    per: Period
    """The length of the window."""
    otherwise: Label | None = None
    """The transition that fires instead once the limit is reached. Without it the publisher is refused."""


class Transition(Spec):
    """An operation on a data item, which moves its tokens. A place listed twice is an arc of weight two."""

    name: Label
    """The name it is published under."""
    from_: list[Label] = Field(alias="from", min_length=1, max_length=1000)
    """The places it takes a token from."""
    to: list[Label] | None = Field(None, max_length=1000)
    """The places it puts a token on. More than it takes makes replicas; fewer drops some."""
    compose: ResourceName | None = None
    """Starts a linked life cycle in this model. Without `to` the tokens stay where they are."""
    guard: Guard | None = None
    """Only tokens that meet this can be taken."""
    tag: list[Label] = Field(default_factory=list, max_length=32)
    """Tags added to the tokens it puts."""
    untag: list[Label] = Field(default_factory=list, max_length=32)
    """Tags removed from them."""
    after: Period | None = None
    """Fires by itself this long after its tokens arrived. It can still be published earlier."""
    restart_clock: bool = False
    """Whether a token that it puts back on the same place counts as newly arrived."""
    limit: Limit | None = None
    """Throttles it across all items."""

    @model_validator(mode="after")
    def _check_arcs(self) -> Self:
        if self.name == CREATE:
            raise ValueError(f"'{CREATE}' is the built-in transition that starts a life cycle: choose another name")
        if self.to is None and not self.compose:
            raise ValueError("set to (an empty list drops the replica), compose, or both")
        if TERMINATED in self.from_:
            raise ValueError(f"nothing leaves {TERMINATED}: use a place of your own for a state that can be left")
        return self

    @property
    def targets(self) -> list[str]:
        return self.from_ if self.to is None else self.to


class Transfer(Spec):
    """Two places that hold an item's object under the same key: its `key` attribute, or else its identifier."""

    from_: Location = Field(alias="from")
    """Where the original is: store://PREFIX, s3://BUCKET/PREFIX or, on a laptop, a folder."""
    to: Location
    """Where the copy is."""

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.from_ == self.to:
            raise ValueError("from and to are the same location: a copy needs a place of its own")
        return self


class Handler(Spec):
    """What to do when a transition fires: exactly one of workflow, publish, webhook, copy, verify and delete."""

    transition: Label
    """The transition to react to, or `create`."""
    guard: Guard | None = None
    """Reacts only when the token meets this after the transition."""
    workflow: ResourceName | None = None
    """Starts one run, with those of the parameters item, key, replica, attributes and links that it declares."""
    publish: Label | None = None
    """Publishes this transition for the same item."""
    webhook: str | None = Field(None, pattern=r"^https?://[!-~]+$", max_length=2048)
    """Posts the event to this URL as a CloudEvent. The service's allow-list must cover it."""
    copy_: Transfer | None = Field(None, alias="copy")
    """Copies the item's object."""
    verify: Transfer | None = None
    """Fails unless the two objects have the same content."""
    delete: Location | None = None
    """Deletes the item's object from this location."""
    retries: int = Field(5, ge=0, le=100)
    """Further tries before the event becomes a dead letter."""
    backoff: Duration = "1s"
    """The wait before the first retry. It doubles each time, up to five minutes."""
    on_failure: Label | None = None
    """The transition to publish when the last try has failed."""

    @model_validator(mode="after")
    def _check_action(self) -> Self:
        self._exactly_one_of("workflow", "publish", "webhook", "copy_", "verify", "delete")
        return self

    @property
    def locations(self) -> list[str]:
        transfer = self.copy_ or self.verify
        return [transfer.from_, transfer.to] if transfer else [self.delete] if self.delete else []

    @property
    def title(self) -> str:
        """Says what it does, and identifies it among the handlers of its transition."""
        if self.locations:
            return f"{'copy' if self.copy_ else 'verify' if self.verify else 'delete'} {' to '.join(self.locations)}"
        kind = "workflow" if self.workflow else "publish" if self.publish else "webhook"
        return f"{kind} {getattr(self, kind)}"


class Collector(Spec):
    """Turns what another system does into transitions: exactly one of watch and cloudEvent."""

    watch: Location | None = None
    """Each new file or object below this location becomes an item, with the attributes key, uri, size and etag."""
    cloud_event: str | None = Field(None, min_length=1, max_length=253)
    """A CloudEvents type. The event's subject is the item, and its data are the attributes."""
    publish: list[Label] = Field(default_factory=list, max_length=16)
    """The transitions to publish for a new object, or for the CloudEvent (where `create` makes the item)."""
    changed: Label | None = None
    """The transition for an overwritten object. Without it the old one counts as removed and the new one is new."""
    removed: Label | None = None
    """The transition for an object that has vanished."""
    every: Period | None = None
    """How often to list the location. Default: 1s for a folder, 30s for a bucket, which also sends notifications."""
    settle: Duration = "1s"
    """A file in a folder counts once it has been left alone for this long."""

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        self._exactly_one_of("watch", "cloud_event")
        if self.cloud_event and (not self.publish or self.changed or self.removed):
            raise ValueError("a cloudEvent collector needs publish, and takes neither changed nor removed")
        return self


class LifecycleSpec(Spec):
    """A Petri net in which each data item has its own marking, and each token is one replica."""

    places: list[Label] = Field(default_factory=list, max_length=1000)
    """The states of a replica. Created and Terminated always exist."""
    transitions: list[Transition] = Field(min_length=1, max_length=1000)
    """The operations."""
    handlers: list[Handler] = Field(default_factory=list, max_length=100)
    """Reactions. They run one at a time, in the order of the log and then of this list."""
    collectors: list[Collector] = Field(default_factory=list, max_length=20)
    """Sources of transitions."""

    @property
    def all_places(self) -> list[str]:
        return [CREATED, *(place for place in self.places if place not in (CREATED, TERMINATED)), TERMINATED]

    @model_validator(mode="after")
    def _check_net(self) -> Self:
        require_distinct(self.all_places, "place")
        require_distinct((transition.name for transition in self.transitions), "transition")
        places, by_name = set(self.all_places), {transition.name: transition for transition in self.transitions}
        tags = {tag for transition in self.transitions for tag in transition.tag}
        for index, transition in enumerate(self.transitions):
            where = f"transitions[{index}]"
            _require_known(where, "place", [*transition.from_, *transition.targets], places)
            _require_known(where, "tag", [*transition.untag, *_tags_of(transition.guard)], tags)
            if transition.limit and (name := transition.limit.otherwise):
                _require_known(f"{where}.limit.otherwise", "transition", [name], by_name.keys() - {transition.name})
                if by_name[name].limit or Counter(by_name[name].from_) != Counter(transition.from_):
                    raise ValueError(f"{where}.limit.otherwise: give '{name}' the same `from` and no limit of its own")
        for index, handler in enumerate(self.handlers):
            _require_known(f"handlers[{index}]", "transition", [handler.transition], {CREATE, *by_name})
            _require_known(f"handlers[{index}]", "transition", [handler.publish, handler.on_failure], {*by_name})
            _require_known(f"handlers[{index}]", "tag", _tags_of(handler.guard), tags)
        for index, collector in enumerate(self.collectors):
            known = {*by_name, CREATE} if collector.cloud_event else {*by_name}
            named = [*collector.publish, collector.changed, collector.removed]
            _require_known(f"collectors[{index}]", "transition", named, known)
        return self

    @model_validator(mode="after")
    def _check_reactions(self) -> Self:
        require_distinct((f"{handler.transition}: {handler.title}" for handler in self.handlers), "handler")
        require_distinct((str(collector.watch or collector.cloud_event) for collector in self.collectors), "collector")
        causes: TopologicalSorter[str] = TopologicalSorter()
        for handler in self.handlers:
            if handler.publish and not handler.guard:
                causes.add(handler.publish, handler.transition)
        try:
            causes.prepare()
        except CycleError as error:
            loop = " → ".join(error.args[1])
            raise ValueError(f"handlers publish each other without end ({loop}): use `after` for one step") from None
        return self

    def anchored(self, folder: Path) -> "LifecycleSpec":
        """This spec with its folders made absolute, as seen from the manifest's `folder`."""
        document = self.document()
        slots: list[tuple[dict[str, Any], str]] = [(collector, "watch") for collector in document["collectors"]]
        for handler in document["handlers"]:
            transfer = handler.get("copy") or handler.get("verify") or {}
            slots += [(handler, "delete"), (transfer, "from"), (transfer, "to")]
        for holder, field in slots:
            if field in holder and "://" not in holder[field]:
                holder[field] = str((folder / holder[field]).resolve())
        return LifecycleSpec.parse(document, str(folder))


def _tags_of(guard: Guard | None) -> list[str]:
    return [*guard.tagged, *guard.untagged] if guard else []


def _require_known(where: str, what: str, names: list[str] | list[str | None], known: set[str]) -> None:
    for name in names:
        if name is not None and name not in known:
            raise ValueError(f"{where}: unknown {what} '{name}': {suggest(name, known)}")


class LifecycleModel(Resource):
    """The states that a kind of data passes through, checked as they happen, and what to do at each step."""

    kind: Literal["LifecycleModel"]
    spec: LifecycleSpec
