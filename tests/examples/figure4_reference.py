"""Figure 4 in plain Python, sharing no code with Shardflow."""

import json
from collections import defaultdict
from itertools import pairwise


def expected_report(folder, limit=50):
    """The rows of `driving-report` for the traces in folder/DRIVER/VEHICLE/TRACE.json."""
    by_trace, by_vehicle, presses = [], defaultdict(list), defaultdict(int)
    for path in folder.glob("*/*/*.json"):
        records = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
        pedal = [False] + [record["value"] is True for record in records if record["name"] == "brake_pedal_status"]
        presses[path.parent.name] += sum(now and not before for before, now in pairwise(pedal))
        if speeds := [record["value"] for record in records if record["name"] == "vehicle_speed"]:
            by_trace.append(speeds)
            by_vehicle[path.parent.name] += speeds
    report = {
        "traces ever over the limit": sum(max(speeds) > limit for speeds in by_trace),
        "vehicles ever over the limit": sum(max(speeds) > limit for speeds in by_vehicle.values()),
        "traces always over the limit": sum(min(speeds) > limit for speeds in by_trace),
        "vehicles always over the limit": sum(min(speeds) > limit for speeds in by_vehicle.values()),
    } | {f"brake presses in {vehicle}": presses[vehicle] for vehicle in sorted(presses)}
    return [{"measure": measure, "count": count} for measure, count in report.items()]
