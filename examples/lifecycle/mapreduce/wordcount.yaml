# Incremental MapReduce: only a file that is added, changed or removed is mapped again, and the totals follow.
#
#   shardflow run examples/lifecycle/mapreduce
#   shardflow lifecycle serve          # edit the files in texts/ while it runs
#   shardflow get word-totals
#   shardflow lineage word-totals
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: texts}
spec:
  places: [Present]
  transitions:
    - {name: add, from: [Created], to: [Present]}
    - {name: change, from: [Present], to: [Present]}
    - {name: remove, from: [Present], to: [Terminated]}
  collectors:
    - {watch: texts, publish: [add], changed: change, removed: remove}
  handlers:
    - {transition: add, workflow: count-words}
    - {transition: change, workflow: count-words}
    - {transition: remove, workflow: count-words}
---
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: word-counts}
spec:
  keys: [file, word]
  columns: {file: string, word: string, count: integer}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: count-words}
spec:
  runOnApply: false
  parameters: {attributes: {type: json}, key: {type: string}}
  tasks:
    - name: map
      python:
        source: |
          import re
          from collections import Counter
          from pathlib import Path

          def run(attributes, key):
              path = Path(attributes["uri"])
              words = re.findall(r"\w+", path.read_text().lower()) if path.exists() else []
              return [{"file": key, "word": word, "count": count} for word, count in Counter(words).items()]
  outputs:
    counts: {task: map, dataset: word-counts, mode: replaceWhere, where: file = $key}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: total-words}
spec:
  runOnApply: false
  trigger: {datasets: [word-counts], settle: 1s}
  tasks:
    - name: reduce
      inputs: {counts: {dataset: word-counts}}
      reduce: {by: [word]}
      sql: SELECT word, sum(count)::BIGINT AS total FROM counts GROUP BY word
  outputs:
    totals: {task: reduce, dataset: word-totals, mode: replace}
