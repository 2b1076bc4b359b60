"""Writes made-up vehicle traces in the OpenXC format, as generated/DRIVER/VEHICLE/TRACE.json."""

import argparse
import json
import random
from pathlib import Path


def records(rng, count):
    """One drive: speed wanders towards a target that changes now and then, and falling fast means braking."""
    clock, speed, target, odometer = 1_364_323_939.0, 0.0, 0.0, 0.0
    latitude, longitude = 42.28 + rng.random() / 20, -83.25 + rng.random() / 20
    pace = rng.uniform(40, 130)
    for _ in range(count // 5):
        clock += 0.5
        if rng.random() < 0.02:
            target = rng.uniform(0, pace)
        change = (target - speed) * 0.1 + rng.gauss(0, 0.3)
        speed = max(0.0, speed + change)
        odometer += speed / 7200
        latitude += speed * 4e-7
        signals = {
            "vehicle_speed": round(speed, 2),
            "brake_pedal_status": change < -1,
            "odometer": round(odometer, 4),
            "latitude": round(latitude, 6),
            "longitude": round(longitude, 6),
        }
        yield from ({"name": name, "value": value, "timestamp": clock} for name, value in signals.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drivers", type=int, default=5)
    parser.add_argument("--traces", type=int, default=3, help="per driver and vehicle")
    parser.add_argument("--records", type=int, default=5000, help="per trace")
    parser.add_argument("--to", type=Path, default=Path(__file__).parent / "generated")
    options = parser.parse_args()
    for driver in range(options.drivers):
        for vehicle in (driver, driver + 1):  # neighbours share a vehicle, so grouping by vehicle takes a shuffle
            for trace in range(options.traces):
                path = options.to / f"driver-{driver}" / f"v{vehicle:03}" / f"t{trace:03}.json"
                rng = random.Random(f"{driver}/{vehicle}/{trace}")
                text = "".join(json.dumps(record) + "\n" for record in records(rng, options.records))
                if not path.exists() or path.read_text() != text:  # an untouched file is not ingested again
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text)


if __name__ == "__main__":
    main()
