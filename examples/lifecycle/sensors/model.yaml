# Sensors that share a quota without talking to each other: the application needs five samples a minute from all of
# them together, and a sensor learns from its own publication whether to upload a sample or drop it.
#
#   shardflow run examples/lifecycle/sensors
#   python examples/lifecycle/sensors/sensors.py
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: samples}
spec:
  places: [Wanted, Uploaded]
  transitions:
    - {name: offer, from: [Created], to: [Wanted], limit: {count: 5, per: 1m, otherwise: drop}}
    - {name: drop, from: [Created], to: [Terminated]}
    - {name: upload, from: [Wanted], to: [Uploaded]}
    - {name: give-up, from: [Wanted], to: [Terminated], after: 5m}
    - {name: expire, from: [Uploaded], to: [Terminated], after: 1d}
