import json
import random
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.lifecycle.helpers import FILES, spec

from shardflow.errors import InputError
from shardflow.lifecycle.net import Net, first_marking
from shardflow.lifecycle.picture import as_dot, as_svg, net_graph
from shardflow.lifecycle.placenet import PlaceNet, Step, outline, unfold
from shardflow.lifecycle.pnml import as_manifest, read_pnml, write_pnml
from shardflow.lifecycle.verify import verify, verify_model

PLANNING = "Planning-PT-none"
GUARDED = """
places: [Stored]
transitions:
  - {name: store, from: [Created], to: [Stored]}
  - {name: approve, from: [Stored], to: [Stored], tag: [ok], guard: {untagged: [held]}}
  - {name: hold, from: [Stored], to: [Stored], tag: [held], guard: {untagged: [ok]}}
  - {name: both, from: [Stored], to: [Stored], guard: {tagged: [ok, held]}}
  - {name: delete, from: [Stored], to: [Terminated], guard: {tagged: [ok]}}
"""


def contest_net(shared_data, name):
    return read_pnml((shared_data / "petri-nets" / f"{name}.pnml").read_bytes(), name)


def replay(net, trace):
    marking, steps = Counter(net.initial), {step.name: step for step in net.steps}
    for name in trace:
        assert Counter(steps[name].takes) <= marking
        marking = marking - Counter(steps[name].takes) + Counter(steps[name].puts)
    return marking


def test_contest_nets_get_the_published_verdicts(shared_data):
    published = json.loads((shared_data / "petri-nets" / "verdicts.json").read_text())
    published[PLANNING]["live"] = True  # the next test shows that the published `false` is wrong
    for name, expected in published.items():
        net = contest_net(shared_data, name)
        verdict = verify(net, 120)
        assert verdict.dead_transitions is not None
        found = verdict.model_dump() | {"hasDeadTransitions": bool(verdict.dead_transitions)}
        assert {key: found[key] for key in expected} == expected, name
        if verdict.deadlock:
            stuck = replay(net, verdict.deadlock_trace)
            assert not any(Counter(step.takes) <= stuck for step in net.steps)


def test_planning_is_live_by_an_argument_that_needs_no_state_space(shared_data):
    """Undoing any run backwards covers the first marking, and from there every transition can fire."""
    net = contest_net(shared_data, PLANNING)
    arcs = [(Counter(step.takes), Counter(step.puts)) for step in net.steps]
    readers = Counter(place for takes, _ in arcs for place in takes)
    for takes, puts in arcs:
        only_drains = all(readers[place] == 1 and not net.initial[place] for place in takes)
        assert only_drains or any(back <= puts and takes <= puts - back + forth for back, forth in arcs)
    marking, unfired, chance = Counter(net.initial), set(range(len(arcs))), random.Random(1)
    for _ in range(200_000):
        takes, puts = arcs[number := chance.randrange(len(arcs))]
        if all(marking[place] >= weight for place, weight in takes.items()):
            marking.subtract(takes)
            marking.update(puts)
            unfired.discard(number)
    assert not unfired


def test_replication_is_unbounded_and_losing_the_last_replica_is_found():
    verdict = verify_model(spec(), 5)
    assert (verdict.bounded, verdict.growing_places, verdict.states) == (False, ["Stored"], None)
    assert (verdict.deadlock_trace, verdict.terminable, verdict.dead_transitions) == (["store", "lose"], False, [])


def test_an_unbounded_model_is_proved_sound():
    verdict = verify_model(spec(FILES.replace("from: [Stored], to: []", "from: [Stored, Stored], to: [Stored]")), 5)
    assert (verdict.bounded, verdict.deadlock, verdict.terminable, verdict.live) == (False, False, True, False)


def test_guards_count():
    verdict = verify_model(spec(GUARDED), 5)
    assert (verdict.deadlock, verdict.dead_transitions) == (False, ["both"])
    assert (verdict.terminable, verdict.unterminable_trace) == (False, ["store", "hold"])


def test_out_of_time_gives_no_verdict_rather_than_a_wrong_one():
    net = PlaceNet({"a": 10**9, "b": 0}, (Step("move", {"a": 1}, {"b": 1}),))
    verdict = verify(net, 0.1)
    assert (verdict.bounded, verdict.states, verdict.deadlock) == (None, None, None)
    assert verdict.live is not True


arcs = st.dictionaries(st.sampled_from("abcz"), st.integers(1, 2), max_size=2)


@settings(max_examples=150)
@given(st.lists(st.tuples(arcs, arcs), min_size=1, max_size=4), st.integers(0, 3))
def test_no_verdict_contradicts_a_plain_search(pairs, tokens):
    steps = tuple(Step(f"t{n}", {p: w for p, w in i.items() if p != "z"}, o) for n, (i, o) in enumerate(pairs))
    net = PlaceNet({"a": tokens, "b": 1, "c": 0, "z": 0}, steps, frozenset("z"))

    def search(start, most):
        found, fired, stuck = [start], set(), False
        for marking in found:
            if len(found) > most:
                return found, fired, stuck, False
            ready = [] if marking["z"] else [step for step in steps if Counter(step.takes) <= marking]
            stuck |= not ready and not marking["z"]
            fired |= {step.name for step in ready} | ({"end"} if marking["z"] else set())
            after = [marking - Counter(step.takes) + Counter(step.puts) for step in ready]
            found += [m for n, m in enumerate(after) if dict(m) not in map(dict, [*found, *after[:n]])]
        return found, fired, stuck, True

    verdict = verify(net, 0.3)
    found, fired, stuck, complete = search(+Counter(net.initial), 60)
    if complete:
        assert (verdict.bounded, verdict.states, verdict.deadlock) == (True, len(found), stuck)
        assert set(verdict.dead_transitions) == {step.name for step in steps} - fired
    assert not (stuck and not verdict.deadlock)
    assert not fired & set(verdict.dead_transitions or ())
    for marking in found[:8]:
        _, later, _, whole = search(marking, 20)
        assert not (whole and verdict.terminable and "end" not in later)
        assert not (whole and verdict.live and len(later - {"end"}) < len(steps))
    if verdict.terminable is False:
        assert "end" not in search(replay(net, verdict.unterminable_trace), 40)[1]


@given(st.lists(st.integers(0, 9), max_size=8))
def test_the_unfolded_net_enables_what_the_firing_rule_does(choices):
    model = spec(GUARDED)
    rule, marking, steps, counts = Net(model), first_marking(0), unfold(model).steps, Counter(["Created"])
    for choice in choices:
        ready = {step.name: step for step in steps if Counter(step.takes) <= counts}
        enabled = rule.enabled(marking)
        assert sorted(ready) == sorted(enabled)
        if enabled:
            name = enabled[choice % len(enabled)]
            marking = rule.fire(marking, name, None, 0).marking
            counts = counts - Counter(ready[name].takes) + Counter(ready[name].puts)


def test_pnml_round_trip(shared_data):
    for net in (outline(spec()), contest_net(shared_data, "DrinkVendingMachine-PT-02")):
        assert read_pnml(write_pnml("net", net).encode(), "net") == net
    assert outline(as_manifest("net", outline(spec()), "net").spec) == outline(spec())
    imported = as_manifest("net", contest_net(shared_data, "ERK-PT-000001"), "net").spec
    assert verify_model(imported, 5).states == 13 + 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<place id='p'/><arc id='a' source='p' target='q'/>", "does not join"),
        ("<place id='p'><initialMarking><text>-1</text></initialMarking></place>", "not a count"),
        ("<place id='p'/><transition id='t'/><arc source='p' target='t'><type value='inhibitor'/></arc>", "ordinary"),
        ("<place id='p'/><place id='p'/>", "share an id"),
        ("<place", "line 1"),
    ],
)
def test_bad_pnml(body, message):
    with pytest.raises(InputError, match=f"bad.pnml: .*{message}"):
        read_pnml(f"<pnml><net><page>{body}</page></net></pnml>".encode(), "bad.pnml")


def test_pnml_entities_are_refused():
    with pytest.raises(InputError, match="DOCTYPE"):
        read_pnml(b"<!DOCTYPE pnml [<!ENTITY a 'b'>]><pnml><net id='&a;'/></pnml>", "bad.pnml")


def test_pictures_show_counts_and_keep_text_as_text(shared_data):
    graph = net_graph('<a> "b"', spec(), {"Stored": 42})
    texts = {element.text for element in ElementTree.fromstring(as_svg(graph)).iter()}
    assert {"42", "Stored", "after 30d", "tape", "2", '<a> "b"'} <= texts
    assert as_dot(graph).startswith('digraph "<a> \\"b\\"" {')
    net = contest_net(shared_data, "Philosophers-PT-000005")
    assert as_svg(net_graph("net", net)).count("<circle") == len(net.initial)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"places": ["Stord"]}, r"transitions\[0\]: unknown place 'Stored': did you mean 'Stord'"),
        ({"handlers": [{"transition": "stor", "workflow": "w"}]}, "did you mean 'store'"),
        ({"handlers": [{"transition": "replicate", "publish": "replicate"}]}, "without end"),
        ({"handlers": [{"transition": "store", "delete": "store://a/../datasets"}]}, "not a location"),
        ({"transitions": [{"name": "x", "from": ["Created"]}]}, "set to"),
        ({"transitions": [{"name": "x", "from": ["Created"], "to": [], "guard": {"tagged": ["a"]}}]}, "unknown tag"),
    ],
)
def test_bad_models(change, message):
    with pytest.raises(InputError, match=message):
        spec(**change)
