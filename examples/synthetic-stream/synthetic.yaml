# The synthetic workload of "Active Workflow System for Near Real-Time Extreme-Scale Science" (Zhang et al., 2014),
# on two sites of two workers each, one site half as fast. The paper's unit of time is a second.
#   python examples/synthetic-stream/generate.py && shardflow run examples/synthetic-stream
# Set `migration: false` to see the baseline.
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: synthetic}
spec:
  code: code
  parameters: {unit: 0.01, slowdown: 2.0}
  workers: {min: 4, max: 4}
  stream:
    source: {uri: "generated/{shot}/{chunk}.npy"}
    burst: {by: [shot]}
    migration: true
    groups: [{name: swift}, {name: clumsy}]
  tasks:
    - {name: derivative, inputs: {data: {stream: object}}, python: {function: "synthetic:derivative"}}
    - {name: second-derivative, inputs: {slope: {task: derivative}}, python: {function: "synthetic:second_derivative"}}
    - {name: extremes, inputs: {bend: {task: second-derivative}}, python: {function: "synthetic:extremes"}}
  outputs:
    extremes: {task: extremes, dataset: synthetic-extremes}
