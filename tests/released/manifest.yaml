apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: sales}
spec:
  keys: [shop, day]
  source: {uri: "sales/{shop}.csv"}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: totals}
spec:
  parameters: {broken: false}
  tasks:
    - name: sum
      inputs: {sales: {dataset: sales}}
      reduce: {by: [shop]}
      sql: SELECT shop, sum(units) AS units FROM sales GROUP BY shop
    - name: check
      inputs: {sums: {task: sum}}
      map: {}
      sql: SELECT shop, if($broken, error('broken on purpose'), units) AS units FROM sums
  outputs: {totals: {task: check, dataset: totals}}
---
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: scans}
spec:
  places: [Stored]
  transitions:
    - {name: store, from: [Created], to: [Stored]}
    - {name: replicate, from: [Stored], to: [Stored, Stored]}
