"""Start-up latency against bare pods, and the operator under many workflows.

    python -m benchmarks.cluster [chain] [warm] [30] [300]

It installs the chart as tests/cluster does, and takes the same KUBECONFIG and image variables. The warm start compares
this machine's clock with a pod's, so the node must be this machine.
"""

import os
import sys
import time
from itertools import count
from statistics import median

from tests.cluster.harness import SYSTEM, WORKFLOWS, Cluster, Namespace, numbers, python, workflow

from shardflow.api.protocol import RUN_ANNOTATION

REPEATS = 3
_names = (f"b{number}" for number in count())


def bare_pod(team, image):
    """From `kubectl apply` until Kubernetes says that a pod which does nothing has succeeded."""
    name = next(_names)
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": True}
    container = {"name": "step", "image": image, "command": ["python", "-c", "pass"]}
    container["securityContext"] = confined | {"seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"restartPolicy": "Never", "containers": [container]}
    started = time.perf_counter()
    team.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    team.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", f"pod/{name}")
    return time.perf_counter() - started


def chain(team, steps, workers=0):
    """Seconds from `kubectl apply` to Ready, and of those the driver's, for Python steps that pass a number on."""
    name = next(_names)
    tasks = [python("s0", "def run():\n    return 0")] + [
        python(f"s{n}", "def run(x):\n    return x + 1", inputs={"x": {"task": f"s{n - 1}"}}) for n in range(1, steps)
    ]
    started = time.perf_counter()
    team.apply(workflow(name, *tasks, workers={"min": workers}))
    team.kubectl("wait", "--for=condition=Ready", f"{WORKFLOWS}/{name}", "--timeout=300s")
    took = time.perf_counter() - started
    team.is_cleaned_up()
    return took, team.status(name)["counts"]["makespanSeconds"]


def chains(cluster):
    team = cluster.tenant("chain")
    pods = [bare_pod(team, cluster.image) for _ in range(20)]
    short = [chain(team, 20) for _ in range(REPEATS)]
    total = median(took for took, _ in short)
    print(f"20-step chain: {total:.2f} s; a bare pod per step: {sum(pods):.1f} s; {sum(pods) / total:.1f}x (target 4x)")
    for place, workers, base in (("the driver", 0, median(own for _, own in short)), ("a worker", 1, None)):
        step = (chain(team, 220, workers)[1] - (base or chain(team, 20, workers)[1])) / 200
        print(f"chain step in {place}: {step * 1000:.1f} ms, 1/{median(pods) / step:.0f} of a bare pod (target 1/50)")


def warm_start(cluster):
    team = cluster.tenant("warm")
    pod = median(bare_pod(team, cluster.image) for _ in range(REPEATS))
    for workers in (0, 1):
        name = next(_names)
        task = python("now", "import time\ndef run():\n    return [{'at': time.time()}]")
        outputs = {"now": {"task": "now", "dataset": name}}
        team.apply(workflow(name, task, workers={"keepWarm": "1m", "min": workers}, outputs=outputs))
        team.ends(name)
        delays = []
        for run in (next(_names) for _ in range(REPEATS)):
            asked = time.time()
            team.kubectl("annotate", WORKFLOWS, name, f"{RUN_ANNOTATION}{run}=")
            team.watch(name, lambda status, run=run: (status["run"], status["phase"]) == (run, "Succeeded"))
            delays.append(team.rows(name)[0]["at"] - asked)
        delay = median(delays)
        print(
            f"warm start, {workers} workers: {delay:.2f} s, {delay / pod:.0%} of a bare pod's {pod:.2f} s (target 50%)"
        )


def many(cluster, workflows):
    cluster.system.kubectl("rollout", "restart", "deployment/shardflow")  # so that its figures are this load's alone
    cluster.system.kubectl("rollout", "status", "deployment/shardflow")
    team = cluster.tenant("many")
    idle = peak = cluster.metric("process_resident_memory_bytes")
    started = time.perf_counter()
    team.apply(*(workflow(f"w{number}", numbers(1)) for number in range(workflows)))
    while cluster.metric("shardflow_runs_total", namespace=team.name) < workflows:
        peak = max(peak, cluster.metric("process_resident_memory_bytes"))
        time.sleep(2)
    took = time.perf_counter() - started
    samples = [sample for sample in cluster.metrics() if sample.labels.get("kind") == "Workflow"]
    buckets = {float(s.labels["le"]): s.value for s in samples if s.name == "shardflow_reconcile_seconds_bucket"}
    p50, p95 = (min(le for le, n in buckets.items() if n >= share * max(buckets.values())) for share in (0.5, 0.95))
    print(
        f"{workflows} workflows: {cluster.metric('shardflow_runs_total', phase='Succeeded'):.0f} succeeded in "
        f"{took:.0f} s; operator {idle / 2**20:.0f} MiB idle, {peak / 2**20:.0f} MiB at most, "
        f"{cluster.metric('process_cpu_seconds_total'):.0f} s of CPU; passes: half under {p50 * 1000:g} ms, "
        f"95% under {p95 * 1000:g} ms; {cluster.metric('shardflow_reconcile_errors_total'):.0f} errors"
    )


def main(chosen):
    cluster = Cluster(os.environ["SHARDFLOW_TEST_IMAGE"], os.environ["SHARDFLOW_TEST_MINIO_IMAGE"])
    Namespace.create(SYSTEM)
    cluster.install("runs.maxActive=4")
    for name in chosen or ("chain", "warm", "30", "300"):
        try:
            many(cluster, int(name)) if name.isdigit() else {"chain": chains, "warm": warm_start}[name](cluster)
        finally:
            cluster.remove_tenants(wait=True)


if __name__ == "__main__":
    main(sys.argv[1:])
