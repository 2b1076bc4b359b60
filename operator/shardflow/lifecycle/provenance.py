"""A lineage as a tree of text, as a picture, and as W3C PROV-JSON."""

import json
from collections import defaultdict
from typing import Any
from urllib.parse import quote

from shardflow.lifecycle.lineage import Lineage, Member
from shardflow.lifecycle.models import RUNS, VERSIONS
from shardflow.lifecycle.picture import Graph, Node

_PREFIX = "shardflow"
_DEEPEST_INDENT = 40


def _note(member: Member) -> str:
    facts = member.attributes
    if member.model == RUNS:
        return f"run, {facts.get('phase', 'no record')}"
    if member.model == VERSIONS:
        when = str(facts.get("committedAt", ""))[:19].replace("T", " ")
        return f"{facts.get('operation')} by {facts.get('writer', 'another program')}, {when}" if facts else "no record"
    return member.model


def as_tree(lineage: Lineage) -> str:
    """The versions that one version was appended to (or by) are listed side by side, however many there are."""
    nodes, children = lineage.nodes, defaultdict(list)
    for edge in lineage.edges:
        parent, child = edge if lineage.direction == "down" else edge[::-1]
        children[parent].append(child)
    revision = {n: c for n, near in children.items() for c in near if nodes[n].model == nodes[c].model == VERSIONS}
    lines, shown = [], set(range(lineage.roots))
    stack = [(root, "", "", True) for root in reversed(range(lineage.roots))]
    while stack:
        number, lead, indent, heads_chain = stack.pop()
        again = number in shown and bool(lead)
        lines.append(f"{lead}{nodes[number].item}  ({'also shown elsewhere' if again else _note(nodes[number])})")
        shown.add(number)
        if again:
            continue
        below = [(child, True) for child in children[number] if child != revision.get(number)]
        link = revision.get(number) if heads_chain else None
        while link is not None and link >= lineage.roots:
            below.append((link, False))
            link = None if link in shown else revision.get(link)
        indent = indent[-4 * _DEEPEST_INDENT :]
        for position, (child, heads) in enumerate(reversed(below)):
            branch, stem = ("├── ", "│   ") if position else ("└── ", "    ")
            stack.append((child, indent + branch, indent + stem, heads))
    return "\n".join([*lines, *(["… and more"] if lineage.truncated else []), ""])


def as_graph(lineage: Lineage) -> Graph:
    nodes = {
        str(number): Node("box" if member.model == RUNS else "oval", member.item, _note(member))
        for number, member in enumerate(lineage.nodes)
    }
    edges = {(str(source), str(result)): "" for source, result in lineage.edges}
    return Graph(f"Lineage of {lineage.nodes[0].item}", nodes, edges)


def as_prov(lineage: Lineage) -> dict[str, Any]:
    """Runs are activities, and everything else is an entity."""
    document: dict[str, Any] = defaultdict(dict, prefix={_PREFIX: "https://shardflow.io/prov/"})
    names = [f"{_PREFIX}:{member.model}/{quote(member.item, safe='/@')}" for member in lineage.nodes]
    for name, member in zip(names, lineage.nodes, strict=True):
        times = {"startedAt": "prov:startTime", "finishedAt": "prov:endTime"} if member.model == RUNS else {}
        record = {
            times.get(key) or f"{_PREFIX}:{quote(key, safe='')}": json.dumps(value)
            if isinstance(value, dict | list)
            else value
            for key, value in member.attributes.items()
            if value is not None
        }
        document["activity" if member.model == RUNS else "entity"][name] = {"prov:label": member.item} | record
    for number, (source, result) in enumerate(lineage.edges):
        relation: dict[str, object]
        if lineage.nodes[result].model == RUNS:
            kind, relation = "used", {"prov:activity": names[result], "prov:entity": names[source]}
        elif lineage.nodes[source].model == RUNS:
            kind, relation = "wasGeneratedBy", {"prov:entity": names[result], "prov:activity": names[source]}
        else:
            kind, relation = "wasDerivedFrom", {"prov:generatedEntity": names[result], "prov:usedEntity": names[source]}
            if lineage.nodes[source].model == VERSIONS:
                relation["prov:type"] = {"$": "prov:Revision", "type": "prov:QUALIFIED_NAME"}
        document[kind][f"_:r{number}"] = relation
    return dict(document)
