# Generated from the models by `python -m shardflow.api.crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: collectionaldatasets.shardflow.io
  labels:
    app.kubernetes.io/name: shardflow
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shardflow.io
  scope: Namespaced
  names:
    kind: CollectionalDataset
    plural: collectionaldatasets
    singular: collectionaldataset
    shortNames:
    - sfds
    categories:
    - shardflow
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Version
      type: integer
      jsonPath: .status.table.version
    - name: Rows
      type: integer
      jsonPath: .status.table.rows
    - name: Bytes
      type: integer
      jsonPath: .status.table.bytes
    - name: Partitions
      type: integer
      jsonPath: .status.table.partitions
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        type: object
        description: A keyed collection of rows or files that workflows read and write.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            type: object
            description: Rows grouped by key, sharded over a token ring and stored
              as a Delta table.
            required:
            - keys
            properties:
              keys:
                type: array
                description: The primary key. A key's value is all rows that share
                  it, in the order they came.
                minItems: 1
                maxItems: 16
                items:
                  type: string
              partitionKey:
                type: array
                minItems: 1
                items:
                  type: string
                description: 'A prefix of keys whose rows are stored together. Default:
                  the first key.'
              columns:
                type: object
                description: Column types, such as string, integer, double, boolean,
                  date or timestamp. The rest are inferred.
                additionalProperties:
                  type: string
              scalar:
                type: string
                description: 'Makes this column the key''s whole value: a repeated
                  key is then an error.'
              source:
                type: object
                description: Files that fill the dataset, listed again before every
                  run. Without it, `put` and workflows fill it.
                required:
                - uri
                properties:
                  format:
                    type: string
                    enum:
                    - csv
                    - tsv
                    - json
                    - jsonl
                    - lines
                    - parquet
                    - delta
                    - file
                    description: 'The files'' format; `lines` gives a row per line,
                      and `file` opaque files. Default: from the extension.'
                  delimiter:
                    type: string
                    minLength: 1
                    maxLength: 1
                    description: 'The character between CSV fields. Default: detected.'
                  encoding:
                    type: string
                    description: 'The text encoding, such as cp1252 or utf-16. Default:
                      UTF-8.'
                  decimal:
                    type: string
                    enum:
                    - .
                    - ','
                    description: The decimal mark of numbers in CSV.
                  dateOrder:
                    type: string
                    enum:
                    - DMY
                    - MDY
                    description: Whether 01/02/2024 has the day or the month first.
                  headerLine:
                    type: integer
                    minimum: 1
                    description: 'The line of a CSV file that holds the column names.
                      Default: detected.'
                  header:
                    type: array
                    minItems: 1
                    maxItems: 10000
                    items:
                      type: string
                    description: The column names of a CSV file that has none. With
                      `headerLine`, they replace those on that line.
                  quoting:
                    type: boolean
                    description: 'Whether a CSV field may be wrapped in quotes. If
                      false, quotes are ordinary text. Default: true.'
                  padRows:
                    type: boolean
                    description: 'Whether a CSV record may leave out its last fields,
                      which are then null. Default: false.'
                  comment:
                    type: string
                    pattern: ^[^"\s]{1,8}$
                    description: 'What starts a CSV line that is to be skipped, such
                      as #. Default: nothing.'
                  uri:
                    type: string
                    description: A path relative to the manifest, s3:// or https://.
                      `{x}` captures a column; `*` and `**` are globs.
                    minLength: 1
                    maxLength: 2048
                  secretRef:
                    type: object
                    description: 'For s3://, holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
                      and optionally AWS_SESSION_TOKEN, AWS_REGION and

                      AWS_ENDPOINT_URL. For https://, holds AUTHORIZATION, the value
                      of that header.'
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        description: The Secret's name.
                  onMissing:
                    type: string
                    enum:
                    - keep
                    - delete
                    description: 'What happens to the rows of a file that has vanished.
                      Default: keep, except for a Delta table.'
              partitionSize:
                x-kubernetes-int-or-string: true
                description: Uncompressed bytes per partition, the unit of work and
                  of memory.
              keepVersions:
                type: integer
                description: How many of the newest versions `gc` keeps readable.
                minimum: 1
              deletionPolicy:
                type: string
                description: Whether deleting this resource also deletes its data.
                enum:
                - Retain
                - Delete
          status:
            type: object
            description: What the operator last observed. The runs are ingests.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this status is about.
              phase:
                type: string
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Cancelled
                description: Running or Pending while any run is, and otherwise the
                  latest run's phase.
              message:
                type: string
                description: What is happening, or what went wrong.
              conditions:
                type: array
                description: Ready, Reconciling and Stalled.
                items:
                  type: object
                  description: One aspect of a resource's state.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: Ready, Reconciling (on its way there), Stalled
                        (it failed, or the spec is refused), or a property of a model.
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, for people.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this is about.
                    lastTransitionTime:
                      type: string
                      description: When `status` last changed.
                      format: date-time
              run:
                type: string
                description: The latest run's id.
              failure:
                type: object
                description: Why the latest run did not succeed.
                required:
                - message
                properties:
                  reason:
                    type: string
                    description: One word, such as TaskFailed, InvalidInput, Timeout,
                      Crashed, OutOfMemory, WorkerLost or DeadlineExceeded.
                  message:
                    type: string
                    description: What went wrong.
                  task:
                    type: string
                    description: The task that failed.
                  key:
                    type: string
                    description: The key or group it was working on.
                  traceback:
                    type: string
                    description: The frames of the task's own code.
              lastSuccess:
                type: string
                format: date-time
                description: When a run last succeeded.
              counts:
                type: object
                description: How far the latest run has come.
                properties:
                  tasks:
                    type: string
                    description: Tasks ended, of all tasks.
                  partitions:
                    type: integer
                    description: Partitions known so far.
                  partitionsDone:
                    type: integer
                    description: Partitions finished, reused ones included.
                  partitionsReused:
                    type: integer
                    description: Partitions whose result was already in the store.
                  partitionsRetried:
                    type: integer
                    description: Further tries of partitions.
                  workersWanted:
                    type: integer
                    description: Workers that the data calls for now.
                  workersReady:
                    type: integer
                    description: Workers connected now.
                  mostWorkers:
                    type: integer
                    description: The most workers that were connected at once.
                  inputBytes:
                    type: integer
                    description: The uncompressed size of its inputs.
                  makespanSeconds:
                    type: number
                    description: Once it has ended, the time it took inside the driver.
                  migrations:
                    type: integer
                    description: Objects and partitions that moved to another worker.
                  stream:
                    type: object
                    description: How far a stream has come.
                    properties:
                      objects:
                        type: integer
                        description: Objects that have arrived.
                      backlog:
                        type: integer
                        description: Objects not finished yet.
                      setAside:
                        type: integer
                        description: Objects that failed every try, and have no result.
                      burstsOpen:
                        type: integer
                        description: Bursts with objects that are not committed yet.
                      burstsCommitted:
                        type: integer
                        description: Commits of bursts, those for late files included.
                      burstsFailed:
                        type: integer
                        description: Bursts whose Reduce or commit failed.
                      missedDeadlines:
                        type: integer
                        description: Bursts that were not committed in time.
                      lastBurstSeconds:
                        type: number
                        description: The completion time of the latest burst.
                      controlMessages:
                        type: integer
                        description: Messages that workers sent to arrange migrations.
                      producedBytes:
                        type: integer
                        description: The size of all objects as they arrived.
                      movedBytes:
                        type: integer
                        description: The data and intermediate results that migrations
                          carried.
                      extraTraffic:
                        type: number
                        description: Moved bytes over produced bytes.
              runs:
                type: array
                description: Queued, active and recently ended runs, oldest first.
                items:
                  type: object
                  description: A queued, active or recently ended run.
                  required:
                  - run
                  - createdAt
                  properties:
                    run:
                      type: string
                      description: The run's id.
                    phase:
                      type: string
                      description: Pending, Running, Succeeded, Failed or Cancelled.
                      enum:
                      - Pending
                      - Running
                      - Succeeded
                      - Failed
                      - Cancelled
                    reason:
                      type: string
                      description: Why it is in this phase, in one word.
                    message:
                      type: string
                      description: Why it is in this phase, for people.
                    createdAt:
                      type: string
                      description: When it was asked for.
                      format: date-time
                    startedAt:
                      type: string
                      format: date-time
                      description: When it left the queue.
                    finishedAt:
                      type: string
                      format: date-time
                      description: When it ended.
                    cause:
                      type: string
                      description: The event or the new data that it is for.
                    options:
                      type: string
                      description: 'While queued: its parameters and other options,
                        as JSON.'
                    attempt:
                      type: integer
                      description: How many drivers it has lost.
                    crew:
                      type: object
                      description: 'While active: its pods.'
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: The value of the pods' label shardflow.io/crew.
                        driver:
                          type: string
                          description: The driver pod's UID, once it exists.
                        memory:
                          type: integer
                          description: The driver's memory limit in bytes, once one
                            has run out.
                        plain:
                          type: boolean
                          description: Whether the driver has default settings, to
                            run exit handlers where the workflow's own could not start.
                    waitingSince:
                      type: string
                      format: date-time
                      description: Since when it lacks something it cannot do without.
                        The pending deadline counts from here.
                    ending:
                      type: object
                      description: Why it has been told to stop.
                      required:
                      - message
                      properties:
                        reason:
                          type: string
                          description: One word, such as TaskFailed, InvalidInput,
                            Timeout, Crashed, OutOfMemory, WorkerLost or DeadlineExceeded.
                        message:
                          type: string
                          description: What went wrong.
                        task:
                          type: string
                          description: The task that failed.
                        key:
                          type: string
                          description: The key or group it was working on.
                        traceback:
                          type: string
                          description: The frames of the task's own code.
              specHash:
                type: string
                description: Identifies the last valid spec, apart from fields whose
                  change starts no run.
              table:
                type: object
                description: 'The newest version: its rows, bytes and partitions.'
                required:
                - uri
                - version
                - rows
                - bytes
                - storedBytes
                - files
                - partitions
                properties:
                  uri:
                    type: string
                    description: Where any Delta Lake reader finds the table.
                  version:
                    type: integer
                    description: The Delta version.
                  rows:
                    type: integer
                    description: The number of rows.
                  bytes:
                    type: integer
                    description: The uncompressed size, which workers are sized to.
                  storedBytes:
                    type: integer
                    description: The size of the Parquet files.
                  files:
                    type: integer
                    description: The number of Parquet files.
                  partitions:
                    type: integer
                    description: The number of partitions.
