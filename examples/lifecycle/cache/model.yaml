# A write-through cache in front of S3. Writers put objects below cache/; each is copied to origin/ and verified
# before it counts as Clean, and only a Clean object is ever evicted.
#
#   export SHARDFLOW_STORE=s3://BUCKET     # with the AWS_* variables; a folder works too
#   shardflow run examples/lifecycle/cache
#   python examples/lifecycle/cache/cache.py
apiVersion: shardflow.io/v1alpha1
kind: LifecycleModel
metadata: {name: cached}
spec:
  places: [Dirty, Clean, Evicting, Evicted, Fetching]
  transitions:
    - {name: write, from: [Created], to: [Dirty]}
    - {name: flushed, from: [Dirty], to: [Clean]}
    - {name: hit, from: [Clean], to: [Clean], restartClock: true}
    - {name: evict, from: [Clean], to: [Evicting], after: 1h}
    - {name: evicted, from: [Evicting], to: [Evicted]}
    - {name: miss, from: [Evicted], to: [Fetching]}
    - {name: fetched, from: [Fetching], to: [Clean]}
    - {name: delete, from: [Evicted], to: [Terminated]}
  handlers:
    - {transition: write, copy: {from: "store://cache", to: "store://origin"}}
    - {transition: write, verify: {from: "store://cache", to: "store://origin"}}
    - {transition: write, publish: flushed}
    - {transition: evict, delete: "store://cache"}
    - {transition: evict, publish: evicted}
    - {transition: miss, copy: {from: "store://origin", to: "store://cache"}}
    - {transition: miss, publish: fetched}
    - {transition: delete, delete: "store://origin"}
