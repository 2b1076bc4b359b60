# The seven-step Autoanalytics workflow of "A NoSQL Data Model For Scalable Big Data Workflow Execution",
# with a made-up table of roads in place of a map service.
#
#   python examples/figure4/generate.py --to examples/autoanalytics/generated
#   shardflow run examples/autoanalytics && shardflow get driver-scores
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: drives}
spec:
  keys: [driver, vehicle, trace]
  columns: {value: string}
  source: {uri: "generated/{driver}/{vehicle}/{trace}.json", format: jsonl}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: autoanalytics}
spec:
  parameters: {vehicles: "v%", top: 5, good_score: 0.7}
  code: code
  tasks:
    - name: ExtractDriverDetails
      inputs: {signals: {dataset: drives, where: vehicle LIKE $vehicles}}
      map: {}
      sql: |
        SELECT driver, vehicle, trace, timestamp,
               max(value::DOUBLE) FILTER (name = 'vehicle_speed') AS speed,
               max(value::DOUBLE) FILTER (name = 'latitude') AS latitude,
               max(value::DOUBLE) FILTER (name = 'odometer') AS odometer,
               bool_or(braking) AS braking
        FROM (SELECT * REPLACE (CASE WHEN name <> 'brake_pedal_status' THEN value END AS value),
                     name = 'brake_pedal_status' AND value = 'true' AS braking FROM signals)
        GROUP BY ALL ORDER BY timestamp
    - name: ComputeSpeedDistribution
      inputs: {readings: {task: ExtractDriverDetails}}
      map: {}
      python: {function: "driving:speed_distribution"}
    - name: AddressFinder
      inputs: {readings: {task: ExtractDriverDetails}, roads: {file: roads.csv}}
      map: {}
      sql: |
        SELECT driver, vehicle, trace, speed, road
        FROM readings JOIN roads ON latitude >= south AND latitude < north
    - name: ComputeRoadType
      inputs: {places: {task: AddressFinder}, roads: {file: roads.csv}}
      map: {}
      sql: SELECT places.*, kind FROM places JOIN roads USING (road)
    - name: SpeedLimitFinder
      inputs: {places: {task: ComputeRoadType}, limits: {file: limits.csv}}
      map: {}
      sql: SELECT places.*, speed_limit FROM places JOIN limits USING (kind)
    - name: ValidateVehicleSpeed
      inputs: {places: {task: SpeedLimitFinder}}
      map: {}
      sql: SELECT driver, vehicle, trace, speed > speed_limit AS speeding FROM places
    - name: ComputeSimilarityScore
      inputs: {checks: {task: ValidateVehicleSpeed}, distributions: {task: ComputeSpeedDistribution}}
      reduce: {by: [driver], over: [checks, distributions]}
      python: {function: "driving:similarity_score"}
  outputs:
    scores: {task: ComputeSimilarityScore, dataset: driver-scores}
