# Flame curvature, after "Active Workflow System for Near Real-Time Extreme-Scale Science" (Zhang et al., 2014).
#   python examples/flame/generate.py && shardflow run examples/flame && shardflow get flame-shots
# Shot 0 holds circles of radius 60, so its curvature is 1/60. With `watch: true`, the run waits for further shots.
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: flame}
spec:
  code: code
  parameters: {smoothing: 10.0}
  stream:
    source: {uri: "generated/{shot}/{frame}.npy"}
    burst: {by: [shot], closeAfter: 5s, deadline: 10m}
  tasks:
    - {name: smooth, inputs: {image: {stream: object}}, python: {function: "flame:smooth"}}
    - {name: binarize, inputs: {image: {task: smooth}}, python: {function: "flame:binarize"}}
    - {name: edge, inputs: {products: {task: binarize}}, python: {function: "flame:edge"}}
    - {name: curvature, inputs: {front: {task: edge}}, python: {function: "flame:curvature"}}
    - name: per-shot
      inputs: {frames: {task: curvature}}
      reduce: {by: [shot]}
      sql: |
        SELECT shot, count(*) AS frames, avg("median") AS curvature, avg(p95 - p05) AS spread
        FROM frames GROUP BY shot
  outputs:
    frames: {task: curvature, dataset: flame-frames}
    shots: {task: per-shot, dataset: flame-shots}
