from dataclasses import replace
from random import Random

import pytest
from tests.streams.simulation import Machine, Network, Simulation

from shardflow.streams.backlog import Backlog
from shardflow.streams.dispatcher import Dispatcher
from shardflow.streams.messages import ActiveObject, Claim, Finished, Give, Idle, Load, Steal

RELIABLE = Network()


def paper_costs(objects, seed=0):
    random = Random(seed)
    return [[0.01, 0.01, 0.1 * (4 + random.uniform(0, 15))] for _ in range(objects)]


def uneven(workers):
    return {f"w{n}": Machine(slowdown=1 + n % 2) for n in range(workers)}


def lots_of(simulation, costs, size=0):
    lots = []
    simulation.on_send = lambda _, send: isinstance(send.message, Finished) and lots.append(len(send.message.ids))
    simulation.run(costs, size)
    return lots


def each_once(outcome, objects):
    return outcome.results == dict.fromkeys(range(objects), 1)


@pytest.mark.parametrize("seed", range(60))
def test_no_object_is_lost_or_doubled_on_a_bad_network_with_dying_workers(seed):
    random = Random(seed)
    machines = {
        f"w{n}": Machine(random.choice("ab"), random.choice([1, 1, 5]), random.choice([1, 2])) for n in range(5)
    }
    network = Network((0, random.choice([0.01, 1, 8])), random.choice([0, 0.1, 0.4]), random.choice([0, 0.3]))
    simulation = Simulation(machines, network, seed)
    for n in range(random.randrange(4)):
        simulation.after(random.uniform(0, 15), lambda n=n: simulation.kill(f"w{n}", random.uniform(0, 5)))
        simulation.after(random.uniform(0, 20), lambda n=n: simulation.add(f"new{n}", Machine()))
    costs = [[random.expovariate(random.choice([2, 1000])) for _ in range(3)] for _ in range(60)]
    assert each_once(simulation.run(costs, patience=3000, bursts=random.choice([1, 4])), 60)


@pytest.mark.parametrize("moment", [Steal, Give, Claim])
@pytest.mark.parametrize("victims", [["fast"], ["slow"], ["fast", "slow"]])
def test_donor_or_thief_dies_at_each_moment_of_a_migration(moment, victims):
    simulation = Simulation({"fast": Machine(), "slow": Machine(slowdown=5)}, RELIABLE, 0)
    killed = []

    def strike(sender, send):
        if isinstance(send.message, moment) and not killed:
            killed.extend(victims)
            for victim in victims:
                simulation.kill(victim, noticed_after=1)
            simulation.after(2, lambda: simulation.add("spare", Machine()))

    simulation.on_send = strike
    assert each_once(simulation.run(paper_costs(40), patience=1000), 40)
    assert killed


def test_a_thief_takes_half_and_objects_go_on_where_they_stopped():
    simulation = Simulation({"donor": Machine()}, RELIABLE, 0)
    simulation.after(5.5, lambda: simulation.add("thief", Machine()))
    outcome = simulation.run([[0.1, 10]] * 41)
    assert outcome.gifts[0] == ("donor", "thief", [1] * 20)
    assert set(outcome.steps_run.values()) == {1}


def test_migration_comes_close_to_the_ideal_and_static_placement_does_not():
    costs = paper_costs(200)
    moving, static = (Simulation(uneven(4), RELIABLE, 0, migration).run(costs) for migration in (True, False))
    assert moving.seconds < 1.03 * sum(map(sum, costs)) / 3
    assert moving.seconds < (1 - 0.277) * static.seconds
    assert not static.gifts and not static.messages["Idle"]


def test_workers_help_to_finish_an_earlier_burst_before_they_go_on_to_a_later():
    costs = paper_costs(400)
    outcome = Simulation(uneven(4), RELIABLE, 0).run(costs, bursts=2)
    assert max(outcome.finished_at[n] for n in range(200)) < 1.03 * sum(map(sum, costs[:200])) / 3
    assert outcome.seconds < 1.03 * sum(map(sum, costs)) / 3


def test_objects_of_many_small_bursts_do_not_go_to_and_fro():
    simulation = Simulation(uneven(4), RELIABLE, 0)
    simulation.run(paper_costs(400), bursts=100)
    assert simulation.dispatcher.migrations < 400


def test_lots_are_long_while_the_queue_is_and_end_as_single_objects():
    lots = lots_of(Simulation({"only": Machine()}, RELIABLE, 0), [[0.25]] * 50)
    assert lots[:3] == [1, 8, 8] and lots[-4:] == [1] * 4
    assert max(lots_of(Simulation({"only": Machine()}, RELIABLE, 0), [[0.25]] * 50, size=6 << 20)) == 2


def test_an_object_that_kills_its_workers_takes_no_other_with_it():
    dispatcher, given_up = Dispatcher(migration=False), []
    dispatcher.submit((ActiveObject(n, (0, 0), "plan", 2) for n in range(30)), most_losses=1)
    for worker in "ab":
        dispatcher.join(worker, "", 1)
        [assigned] = dispatcher.dispatch(0)
        backlog = Backlog()
        for item in assigned.message.objects:
            backlog.add(replace(item, step=1))
        running = [item.id for item in backlog.next_lot({("plan", 1): 0.1}, 1)]
        dispatcher.receive(worker, Load(30, running, assigned.message.serial, 0, 0, {}))
        given_up += dispatcher.leave(worker)
    assert [each.id for each in given_up] == [0]


@pytest.mark.parametrize(("size", "moves"), [(1000, True), (100 << 20, False)])
def test_an_object_moves_only_if_that_saves_more_than_the_transfer_takes(size, moves):
    simulation = Simulation({"a": Machine("here"), "b": Machine("there", slowdown=3)}, RELIABLE, 0)
    assert bool(simulation.run([[0.1]] * 20, size).gifts) == moves


def test_a_thief_prefers_its_own_group_to_a_longer_queue():
    machines = {"thief": Machine("a"), "near": Machine("a", 3), "far": Machine("b", 20)}
    gifts = Simulation(machines, RELIABLE, 0).run([[1]] * 60).gifts
    assert gifts[0][:2] == ("near", "thief")
    assert "far" in {donor for donor, _, _ in gifts}


def test_the_dispatcher_fills_workers_by_their_slots():
    simulation = Simulation({"small": Machine(), "large": Machine(slots=3)}, RELIABLE, 0, migration=False)
    assert simulation.run([[1]] * 40).seconds == pytest.approx(10, abs=0.1)


def test_control_messages_per_migration_do_not_grow_with_the_pool():
    def per_migration(workers):
        simulation, asked = Simulation(uneven(workers), RELIABLE, 0), {}
        simulation.on_send = lambda sender, send: (
            isinstance(send.message, Idle) and asked.setdefault((sender, send.message.round), []).append(send.to)
        )
        outcome = simulation.run([costs[2:] for costs in paper_costs(20 * workers)])
        assert max(map(len, asked.values())) == 4
        return simulation.dispatcher.control_messages / len(outcome.gifts)

    assert per_migration(100) < 1.5 * per_migration(10)
