# Every night, joins the day before's orders and refunds by customer, and replaces that day in a report.
# A backfill is the same workflow run for earlier dates. Running a date twice changes nothing.
#
#   shardflow run examples/nightly-join --each night=2026-03-02..2026-03-04
#   shardflow get daily-balance
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: orders}
spec:
  keys: [day, customer]
  columns: {amount: "decimal(12,2)"}
  source: {uri: "orders/{day}.csv"}
---
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: refunds}
spec:
  keys: [day, customer]
  columns: {amount: "decimal(12,2)"}
  source: {uri: "refunds/{day}.csv"}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: nightly-join}
spec:
  parameters: {night: {type: date}}
  trigger: {schedule: "30 2 * * *", timeZone: Europe/Berlin, parameter: night}
  tasks:
    - name: balance
      inputs:
        orders: {dataset: orders, where: day = $night - 1}
        refunds: {dataset: refunds, where: day = $night - 1}
      reduce: {by: [day, customer], over: [orders, refunds]}   # keeps customers found on one side only
      sql: |
        SELECT day, customer, sum(amount) AS balance
        FROM (SELECT day, customer, amount FROM orders UNION ALL SELECT day, customer, -amount FROM refunds)
        GROUP BY ALL
  outputs:
    report: {task: balance, dataset: daily-balance, mode: replaceWhere, where: day = $night - 1}
