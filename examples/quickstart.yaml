# Needs no files: the first task makes up its own sensor readings.
#
#   kubectl apply -f examples/quickstart.yaml
#   kubectl wait --for=condition=Ready workflow.shardflow.io/quickstart --timeout=5m
#   kubectl shardflow get station-report
#
# Or without a cluster: shardflow run examples/quickstart.yaml
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: station-report}
spec:
  keys: [station]
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: quickstart}
spec:
  parameters: {hot: 29}
  tasks:
    - name: readings
      keys: [station, day]
      sql: |
        SELECT 'station-' || n % 4 AS station,
               DATE '2026-07-01' + (n // 96)::INTEGER AS day,
               round(22 + n % 4 + 5 * sin(n / 15.3) + 3 * sin(n / 410), 1) AS celsius
        FROM range(2976) AS hours(n)
    - name: daily-high
      inputs: {readings: {task: readings}}
      map: {}
      sql: SELECT station, day, max(celsius) AS high FROM readings GROUP BY ALL
    - name: hot-days
      inputs: {days: {task: daily-high}}
      reduce: {by: [station]}
      python:
        source: |
          def run(days, hot):
              return {"highest": days["high"].max(), "hot_days": (days["high"] > hot).sum()}
  outputs:
    report: {task: hot-days, dataset: station-report}
