apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: purchases}
spec:
  keys: [customer, order]
  source: {uri: "nightly-join/orders/{day}.csv"}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: spending}
spec:
  tasks:
    - name: total
      inputs: {purchases: {dataset: purchases}}
      reduce: {by: [customer]}
      sql: SELECT customer, count(DISTINCT day) AS days, sum(amount) AS spent FROM purchases GROUP BY customer
  outputs:
    totals: {task: total, dataset: totals}
