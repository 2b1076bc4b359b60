from datetime import timedelta

from tests.controller.builders import NOW

from shardflow.controller.admission import Admission
from shardflow.controller.children import Owner


def owner(namespace, name):
    return Owner("Workflow", namespace, name, f"{namespace}/{name}")


def test_a_freed_place_goes_to_the_oldest_request():
    woken = []
    admission = Admission(1, 1, woken.append)
    first, young, old = (owner("a", name) for name in ("first", "young", "old"))
    assert admission.take(first, NOW)
    assert not admission.take(young, NOW + timedelta(seconds=2))
    assert not admission.take(old, NOW + timedelta(seconds=1))
    admission.report(first, 0, waiting=False)
    assert woken == [old]
    assert not admission.take(young, NOW + timedelta(seconds=2))
    admission.report(old, 0, waiting=False)  # it was deleted
    assert woken == [old, young]


def test_one_namespace_s_backlog_does_not_hold_up_another():
    admission = Admission(3, 2, lambda _: None)
    assert [admission.take(owner("busy", str(number)), NOW) for number in range(4)] == [True, True, False, False]
    assert admission.take(owner("quiet", "late"), NOW + timedelta(hours=1))
    assert not admission.take(owner("third", "later"), NOW + timedelta(hours=2))
