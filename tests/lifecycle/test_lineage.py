"""The built-in models, data triggers and lineage, on commits and runs that the engine made."""

import time

import pytest
import yaml
from tests.lifecycle.helpers import places, transitions

import shardflow
from shardflow.api.workflow import WorkflowSpec
from shardflow.errors import InputError
from shardflow.lifecycle.background import catch_up
from shardflow.lifecycle.connecting import open_local
from shardflow.lifecycle.lineage import Lineage, Member
from shardflow.lifecycle.provenance import as_graph, as_prov, as_tree
from shardflow.lifecycle.service import Service
from shardflow.planning.triggers import check_trigger_cycle


def put(store, dataset="raw", **options):
    shardflow.write(dataset, [{"k": 1}], keys=["k"], store=store.url, **options)


def copying(source, target, **more):
    task = {"name": "copy", "inputs": {"rows": {"dataset": source}}, "sql": "FROM rows"}
    return {"tasks": [task], "outputs": {"out": {"task": "copy", "dataset": target, "mode": "replace"}}} | more


def run(store, folder, name, spec, *others):
    head = {"apiVersion": "shardflow.io/v1alpha1", "kind": "Workflow", "metadata": {"name": name}}
    (path := folder / f"{name}.yaml").write_text(
        yaml.safe_dump_all([head | {"spec": spec}, *(head | o for o in others)])
    )
    return f"{name}/{shardflow.run(path, store=store.url)[-1].run}"


def test_lineage_up_and_down(any_store, tmp_path):
    put(any_store)
    put(any_store)
    clean = run(any_store, tmp_path, "clean", copying("raw", "tidy"))
    put(any_store, mode="replace")
    report = run(any_store, tmp_path, "report", copying("tidy", "final"))
    with Service(tmp_path / "log", any_store) as service:
        up, down = service.lineage("final"), service.lineage("raw@0", "down")
        assert [node.item for node in up.nodes] == ["final@0", report, "tidy@0", clean, "raw@1", "raw@0"]
        assert [node.item for node in down.nodes] == [node.item for node in reversed(up.nodes)]
        assert [node.item for node in service.lineage("raw").nodes] == ["raw@2"]
        assert service.lineage("final", depth=1).truncated
        assert transitions(service, "raw@0", "dataset-version")[:2] == ["create", "commit"]
        assert service.counts("dataset-version")["Current"] == 3
        assert places(service, clean, "workflow-run") == {1: "Succeeded"}
        with pytest.raises(InputError, match="did you mean 'final'"):
            service.lineage("finl")
    assert as_tree(up).splitlines()[1] == f"└── {report}  (run, Succeeded)"
    assert len(as_graph(up).edges) == 5
    prov = as_prov(up)
    activity, entity = f"shardflow:workflow-run/{clean}", "shardflow:dataset-version/raw@1"
    assert {"prov:activity": activity, "prov:entity": entity} in prov["used"].values()
    assert [len(prov[kind]) for kind in ("entity", "activity", "wasGeneratedBy", "wasDerivedFrom")] == [4, 2, 2, 1]
    assert prov["activity"][activity]["prov:startTime"] < prov["activity"][activity]["prov:endTime"]


def test_lineage_outlives_pruned_runs(store, tmp_path):
    put(store)
    runs = [run(store, tmp_path, "clean", copying("raw", "tidy", history={"limit": 1})) for _ in range(2)]
    with open_local(store) as service:
        assert [node.item for node in service.lineage("tidy@0").nodes] == ["tidy@0", runs[0], "raw@0"]


def test_a_long_chain_of_appends_is_a_flat_tree():
    nodes = [Member(model="dataset-version", item=f"raw@{n}", attributes={}) for n in range(5000, 0, -1)]
    chain = Lineage(direction="up", nodes=nodes, roots=1, edges=[(n + 1, n) for n in range(4999)], truncated=False)
    lines = as_tree(chain).splitlines()
    assert len(lines) == 5000 and max(map(len, lines)) < 30


def test_a_burst_gives_one_run_and_no_commit_is_missed(service, store, clock):
    def due_after(seconds):
        clock.now = time.time() + seconds
        catch_up(service)
        return [order.run for order in service.run_orders()]

    put(store)
    clock.now = time.time()
    service.set_trigger("clean", ["raw"], "1h")
    put(store, "other")
    assert due_after(7200) == []
    for _ in range(3):
        put(store)
        assert due_after(0) == []
    (first,) = due_after(3601)
    put(store)
    put(store)
    assert due_after(7200) == [first]
    service.finish_order(first)
    (second,) = due_after(7200)
    service.finish_order(second)
    assert second != first and due_after(9000) == []


def test_a_commit_before_the_trigger_was_registered_counts_from_since(service, store, clock):
    put(store)
    clock.now += 60
    catch_up(service)
    service.set_trigger("clean", ["raw"], since="2020-01-01T00:00:00Z")
    catch_up(service)
    assert len(service.run_orders()) == 1


def test_a_table_made_again_under_its_name_is_new_data(service, store, clock):
    put(store)
    put(store)
    catch_up(service)
    clock.now = time.time()
    service.set_trigger("clean", ["raw"])
    store.delete_under("datasets/raw")
    put(store)
    clock.now += 60
    catch_up(service)
    assert len(service.run_orders()) == 1
    assert service.counts("dataset-version") == {"Created": 0, "Current": 1, "Superseded": 0, "Terminated": 2}


def test_a_run_by_hand_and_its_own_ingest_do_not_trigger_it_again(store, tmp_path):
    (tmp_path / "rows.csv").write_text("k\n1\n")
    source = {"keys": ["k"], "source": {"uri": "rows.csv"}}
    dataset = {"kind": "CollectionalDataset", "metadata": {"name": "raw"}, "spec": source}
    triggered = copying("raw", "tidy", trigger={"datasets": ["raw"], "settle": "0s"})
    run(store, tmp_path, "clean", triggered, dataset)
    put(store)
    run(store, tmp_path, "clean", triggered, dataset)
    with open_local(store) as service:
        catch_up(service)
        assert service.run_orders() == []
        put(store)
        catch_up(service)
        assert len(service.run_orders()) == 1


def test_trigger_cycles_are_refused(store, tmp_path):
    def triggered(source, target):
        return copying(source, target, trigger={"datasets": [source]})

    chain = {"a": triggered("x", "y"), "b": triggered("y", "z"), "c": triggered("z", "y")}
    workflows = {name: WorkflowSpec.parse(spec, name) for name, spec in chain.items()}
    check_trigger_cycle("a", workflows)
    with pytest.raises(InputError, match="b → dataset z → c → dataset y → b"):
        check_trigger_cycle("b", workflows)
    put(store, "y")
    run(store, tmp_path, "b", chain["b"])
    with pytest.raises(InputError, match="forms a cycle"):
        run(store, tmp_path, "c", chain["c"])
