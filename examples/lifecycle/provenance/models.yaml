# Provenance across two systems that know nothing of each other (Figure 1 of the Active Data paper).
# A file has a task id in the transfer service and a data id in the catalogue; the composition links them.
#
#   shardflow run examples/lifecycle/provenance
#   python examples/lifecycle/provenance/provenance.py
#   shardflow lifecycle show catalogue 10001
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: transfer}
spec:
  places: [Active, Failed, Succeeded, Deleted]
  transitions:
    - {name: start, from: [Created], to: [Active]}
    - {name: fail, from: [Active], to: [Failed]}
    - {name: retry, from: [Failed], to: [Active]}
    - {name: succeed, from: [Active], to: [Succeeded]}
    - {name: register, from: [Succeeded], compose: catalogue}
    - {name: abandon, from: [Failed], to: [Deleted]}
    - {name: delete, from: [Succeeded], to: [Deleted]}
    - {name: forget, from: [Deleted], to: [Terminated], after: 7d}
---
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: catalogue}
spec:
  places: [Stored]
  transitions:
    - {name: annotate, from: [Created], to: [Stored]}
    - {name: replicate, from: [Stored], to: [Stored, Stored]}
    - {name: trim, from: [Stored, Stored], to: [Stored]}
    - {name: remove, from: [Stored], to: [Terminated]}
