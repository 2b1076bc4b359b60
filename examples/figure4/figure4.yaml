# Figure 4 of "A NoSQL Data Model For Scalable Big Data Workflow Execution": how drivers speed and brake.
# T1-T3 are Maps, T4-T6 Reduces, and the other nine are plain. T-Cluster puts the 15 tasks in five clusters.
#
#   python examples/figure4/generate.py
#   shardflow run examples/figure4 && shardflow get driving-report
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: traces}
spec:
  keys: [driver, vehicle, trace]
  columns: {value: string}   # a signal's value may be a number, a boolean or a word
  source:
    uri: generated/{driver}/{vehicle}/{trace}.json
    format: jsonl
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: figure4}
spec:
  parameters: {limit: 50}
  tasks:
    - name: T1 maxSpeedPerTrace
      inputs: {signals: {dataset: traces}}
      map: {}
      sql: |
        SELECT driver, vehicle, trace, max(value::DOUBLE) AS speed
        FROM signals WHERE name = 'vehicle_speed' GROUP BY ALL
    - name: T2 minSpeedPerTrace
      inputs: {signals: {dataset: traces}}
      map: {}
      sql: |
        SELECT driver, vehicle, trace, min(value::DOUBLE) AS speed
        FROM signals WHERE name = 'vehicle_speed' GROUP BY ALL
    - name: T3 brakeFreqPerTrace
      inputs: {signals: {dataset: traces, columns: [name, value]}}
      map: {}
      python:
        source: |
          import polars as pl

          def run(signals: pl.DataFrame):
              """Counts presses of the pedal, which takes the rows in the order they were recorded."""
              down = signals.filter(pl.col("name") == "brake_pedal_status")["value"] == "true"
              return {"presses": (down & ~down.shift(1, fill_value=False)).sum()}

    - name: T4 maxSpeedPerVehicle
      inputs: {speeds: {task: T1 maxSpeedPerTrace}}
      reduce: {by: [vehicle]}
      sql: SELECT vehicle, max(speed) AS speed FROM speeds GROUP BY vehicle
    - name: T5 minSpeedPerVehicle
      inputs: {speeds: {task: T2 minSpeedPerTrace}}
      reduce: {by: [vehicle]}
      sql: SELECT vehicle, min(speed) AS speed FROM speeds GROUP BY vehicle
    - name: T6 brakeFreqPerVehicle
      inputs: {brakes: {task: T3 brakeFreqPerTrace}}
      reduce: {by: [vehicle]}
      sql: SELECT vehicle, sum(presses) AS presses FROM brakes GROUP BY vehicle

    - name: T7 chkOverSpeedLimit
      inputs: {speeds: {task: T1 maxSpeedPerTrace}}
      sql: &check SELECT *, speed > $limit AS too_fast FROM speeds
    - name: T8 chkOverSpeedLimit
      inputs: {speeds: {task: T4 maxSpeedPerVehicle}}
      sql: *check
    - name: T9 chkOverSpeedLimit
      inputs: {speeds: {task: T2 minSpeedPerTrace}}
      sql: *check
    - name: T10 chkOverSpeedLimit
      inputs: {speeds: {task: T5 minSpeedPerVehicle}}
      sql: *check

    - name: T11 countOverSpeed
      inputs: {checks: {task: T7 chkOverSpeedLimit}}
      sql: &count SELECT count(*) FILTER (too_fast) AS too_fast FROM checks
    - name: T12 countOverSpeed
      inputs: {checks: {task: T8 chkOverSpeedLimit}}
      sql: *count
    - name: T13 countOverSpeed
      inputs: {checks: {task: T9 chkOverSpeedLimit}}
      sql: *count
    - name: T14 countOverSpeed
      inputs: {checks: {task: T10 chkOverSpeedLimit}}
      sql: *count

    - name: Tend printReport
      inputs:
        trace_max: {task: T11 countOverSpeed}
        vehicle_max: {task: T12 countOverSpeed}
        trace_min: {task: T13 countOverSpeed}
        vehicle_min: {task: T14 countOverSpeed}
        brakes: {task: T6 brakeFreqPerVehicle}
      python:
        source: |
          def run(trace_max, vehicle_max, trace_min, vehicle_min, brakes):
              report = {
                  "traces ever over the limit": trace_max.item(),
                  "vehicles ever over the limit": vehicle_max.item(),
                  "traces always over the limit": trace_min.item(),
                  "vehicles always over the limit": vehicle_min.item(),
              }
              report |= {f"brake presses in {vehicle}": presses for vehicle, presses in brakes.iter_rows()}
              for measure, count in report.items():
                  print(f"{measure}: {count}")
              return [{"measure": measure, "count": count} for measure, count in report.items()]
  outputs:
    report: {task: Tend printReport, dataset: driving-report}
    speeds: {task: T1 maxSpeedPerTrace, dataset: top-speeds}
