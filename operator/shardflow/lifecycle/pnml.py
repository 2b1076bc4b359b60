"""PNML (ISO/IEC 15909-2), the format in which Petri-net tools exchange place/transition nets."""

from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement
from xml.parsers import expat

from shardflow.api.base import GROUP, VERSION
from shardflow.api.lifecycle import CREATED, TERMINATED, LifecycleModel
from shardflow.errors import InputError
from shardflow.lifecycle.placenet import PlaceNet, Step

MOST_BYTES = 16 << 20
_GRAMMAR = "http://www.pnml.org/version-2009/grammar"
_MOST_WEIGHT_IN_A_MODEL = 1000
_MOST_ELEMENTS = 1_000_000
_DEEPEST = 200


def read_pnml(content: bytes, where: str) -> PlaceNet:
    try:
        if len(content) > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
        nets = _parse(content).findall("net")
        if len(nets) != 1:
            raise ValueError(f"it holds {len(nets)} nets, and must hold one")
        return _read_net(nets[0])
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{where}: cannot read this as a PNML place/transition net: {error}") from None


def _parse(content: bytes) -> Element:
    """Without namespaces: tools disagree on them, and a long one would be copied into the name of every element."""
    builder, elements, depth = ElementTree.TreeBuilder(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal elements, depth
        elements, depth = elements + 1, depth + 1
        if elements > _MOST_ELEMENTS or depth > _DEEPEST:
            raise ValueError(f"it has more than {_MOST_ELEMENTS:,} elements, or is nested more than {_DEEPEST} deep")
        builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    def refuse_doctype(*_: object) -> None:
        raise ValueError("a DOCTYPE is not allowed")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.Parse(content, True)
    return builder.close()


def _read_net(net: Element) -> PlaceNet:
    if not (kind := net.get("type", "ptnet")).lower().rstrip("/").endswith(("ptnet", "ptnetb", "pnmlcoremodel")):
        raise ValueError(f"its type is {kind}")
    places, transitions = list(_nodes(net, "place")), list(_nodes(net, "transition"))
    references = {
        node.get("id"): node.get("ref")
        for tag in ("referencePlace", "referenceTransition")
        for node in _nodes(net, tag)
    }
    place_names, transition_names = _names(places), _names(transitions)
    if len(place_names | transition_names) != len(places) + len(transitions):
        raise ValueError("two places or transitions share an id")
    takes: dict[str, Counter[str]] = {name: Counter() for name in transition_names}
    puts: dict[str, Counter[str]] = {name: Counter() for name in transition_names}
    for arc in _nodes(net, "arc"):
        source, target = (_resolve(arc.get(end), references) for end in ("source", "target"))
        weight = _number(arc, "inscription", 1)
        if _arc_type(arc) != "normal" or not weight:
            raise ValueError(f"arc '{arc.get('id')}' is not an ordinary arc of weight 1 or more")
        if source in place_names and target in takes:
            takes[target][place_names[source]] += weight
        elif source in puts and target in place_names:
            puts[source][place_names[target]] += weight
        else:
            raise ValueError(f"arc '{arc.get('id')}' does not join a place and a transition")
    by_name = dict(zip(place_names.values(), places, strict=True))
    return PlaceNet(
        {name: _number(place, "initialMarking", 0) for name, place in by_name.items()},
        tuple(Step(name, takes[key], puts[key]) for key, name in transition_names.items()),
        frozenset(name for name, place in by_name.items() if place.find("toolspecific[@tool='shardflow']") is not None),
    )


def _nodes(net: Element, tag: str) -> Iterator[Element]:
    """Those on the net's pages, and not the namesakes that other tools keep in their own sections."""
    pages = [net]
    for page in pages:
        pages += page.findall("page")
        yield from page.findall(tag)


def _names(nodes: list[Element]) -> dict[str, str]:
    """By id: the names, or the ids again if names would be ambiguous."""
    names = {node.get("id", ""): (node.findtext("name/text") or node.get("id", "")).strip() for node in nodes}
    return names if len(set(names.values())) == len(names) else {key: key for key in names}


def _resolve(node: str | None, references: dict[str | None, str | None]) -> str:
    for _ in range(100):
        if node not in references:
            break
        node = references[node]
    return node or ""


def _arc_type(arc: Element) -> str:
    labels = [child for tag in ("type", "arctype") for child in arc.findall(tag)]
    return arc.get("type") or next((e.get("value") or "".join(e.itertext()).strip() for e in labels), "normal")


def _number(node: Element, label: str, default: int) -> int:
    if node.find(label) is None:
        return default
    text = (node.findtext(f"{label}/text") or "").strip()
    if not text.isdecimal() or len(text) > 18:
        raise ValueError(f"the {label} of '{node.get('id')}' is not a count")
    return int(text)


def write_pnml(name: str, net: PlaceNet) -> str:
    root = Element("pnml", xmlns=f"{_GRAMMAR}/pnml")
    element = SubElement(root, "net", id="net", type=f"{_GRAMMAR}/ptnet")
    _label(element, "name", name)
    page = SubElement(element, "page", id="page")
    ids = {place: f"p{number}" for number, place in enumerate(net.initial)}
    for place, count in net.initial.items():
        node = SubElement(page, "place", id=ids[place])
        _label(node, "name", place)
        if count:
            _label(node, "initialMarking", count)
        if place in net.final:
            SubElement(SubElement(node, "toolspecific", tool="shardflow", version="1"), "final")
    seen: Counter[str] = Counter()
    for number, step in enumerate(net.steps):
        seen[step.name] += 1
        key = f"t{number}"
        title = step.name if seen[step.name] == 1 else f"{step.name}[{seen[step.name]}]"
        _label(SubElement(page, "transition", id=key), "name", title)
        arcs = [(ids[place], key, weight) for place, weight in step.takes.items()]
        for source, target, weight in arcs + [(key, ids[place], weight) for place, weight in step.puts.items()]:
            _label(
                SubElement(page, "arc", id=f"{source}-{target}", source=source, target=target), "inscription", weight
            )
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _label(node: Element, tag: str, value: object) -> None:
    SubElement(SubElement(node, tag), "text").text = str(value)


def as_manifest(name: str, net: PlaceNet, where: str) -> LifecycleModel:
    """The net as a life cycle. Unless it starts with one token on Created, a transition `start` marks it."""
    steps = list(net.steps)
    if (marked := +Counter(net.initial)) != {CREATED: 1}:
        steps.insert(0, Step("start", {CREATED: 1}, marked))
    if any(sum(arcs.values()) > _MOST_WEIGHT_IN_A_MODEL for step in steps for arcs in (step.takes, step.puts)):
        raise InputError(f"{where}: a transition of a life cycle moves at most {_MOST_WEIGHT_IN_A_MODEL} tokens")
    transitions = [
        {"name": step.name, "from": list(Counter(step.takes).elements()), "to": list(Counter(step.puts).elements())}
        for step in steps
    ]
    places = [place for place in net.initial if place not in (CREATED, TERMINATED)]
    head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "LifecycleModel", "metadata": {"name": name}}
    return LifecycleModel.parse(head | {"spec": {"places": places, "transitions": transitions}}, where)
