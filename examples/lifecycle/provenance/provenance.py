"""Plays a transfer service and a catalogue, and joins them with two handlers."""

import json

from shardflow.lifecycle.connecting import connect
from shardflow.lifecycle.subscriber import Subscriber

TRANSFERS = {"task-1": ("10001", 0), "task-2": ("10002", 2)}  # the catalogue's id, and how often the transfer fails

with connect() as lifecycles:
    glue = Subscriber(lifecycles, "provenance")

    @glue.on("transfer", transition="succeed")
    def store_in_catalogue(event, life_cycle, same_node):
        data_id, _ = TRANSFERS[event.item]
        lifecycles.publish("transfer", event.item, "register", compose_as=data_id, id=f"register {event.item}")

    @glue.on("catalogue", transition="create")
    def record_provenance(event, life_cycle, same_node):
        transfer = [step for step in life_cycle.history if step.model == "transfer"]
        if transfer:
            times = {step.transition: step.time.isoformat() for step in transfer}
            metadata = transfer[0].attributes | {
                "task": transfer[0].item,
                "faults": sum(step.transition == "fail" for step in transfer),
                "requested": times["create"],
                "completed": times["succeed"],
            }
            lifecycles.publish("catalogue", event.item, "annotate", attributes=metadata, id=f"annotate {event.item}")

    for task, (_, faults) in TRANSFERS.items():
        lifecycles.create("transfer", task, {"source": f"beamline:/raw/{task}", "destination": f"lab:/in/{task}"}, task)
        for step, transition in enumerate(["start", *["fail", "retry"] * faults, "succeed"]):
            lifecycles.publish("transfer", task, transition, id=f"{task} {step}")

    glue.run(follow=False)
    catalogue = {data_id: lifecycles.show("catalogue", data_id).attributes for data_id, _ in TRANSFERS.values()}
    print(json.dumps(catalogue, indent=2))
