# Generated from the models by `python -m shardflow.api.crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflows.shardflow.io
  labels:
    app.kubernetes.io/name: shardflow
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shardflow.io
  scope: Namespaced
  names:
    kind: Workflow
    plural: workflows
    singular: workflow
    shortNames:
    - sfwf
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
    - name: Tasks
      type: string
      jsonPath: .status.counts.tasks
    - name: Workers
      type: integer
      jsonPath: .status.counts.workersReady
    - name: Makespan
      type: number
      jsonPath: .status.counts.makespanSeconds
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        type: object
        description: A graph of tasks over datasets, and its runs.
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
            description: A graph of tasks, and how to run it.
            required:
            - tasks
            properties:
              tasks:
                type: array
                description: The tasks, in any order.
                minItems: 1
                maxItems: 20000
                items:
                  type: object
                  description: 'A step of a workflow, with exactly one body: sql,
                    python, command, container or workflow.'
                  required:
                  - name
                  properties:
                    name:
                      type: string
                      description: Any text, unique in the workflow.
                      minLength: 1
                      maxLength: 253
                    inputs:
                      type: object
                      description: The body's inputs, by the name it knows them under.
                      additionalProperties:
                        type: object
                        description: 'Where one input comes from: exactly one of dataset,
                          task, file, input and stream.'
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
                            description: 'The files'' format; `lines` gives a row
                              per line, and `file` opaque files. Default: from the
                              extension.'
                          delimiter:
                            type: string
                            minLength: 1
                            maxLength: 1
                            description: 'The character between CSV fields. Default:
                              detected.'
                          encoding:
                            type: string
                            description: 'The text encoding, such as cp1252 or utf-16.
                              Default: UTF-8.'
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
                            description: Whether 01/02/2024 has the day or the month
                              first.
                          headerLine:
                            type: integer
                            minimum: 1
                            description: 'The line of a CSV file that holds the column
                              names. Default: detected.'
                          header:
                            type: array
                            minItems: 1
                            maxItems: 10000
                            items:
                              type: string
                            description: The column names of a CSV file that has none.
                              With `headerLine`, they replace those on that line.
                          quoting:
                            type: boolean
                            description: 'Whether a CSV field may be wrapped in quotes.
                              If false, quotes are ordinary text. Default: true.'
                          padRows:
                            type: boolean
                            description: 'Whether a CSV record may leave out its last
                              fields, which are then null. Default: false.'
                          comment:
                            type: string
                            pattern: ^[^"\s]{1,8}$
                            description: 'What starts a CSV line that is to be skipped,
                              such as #. Default: nothing.'
                          dataset:
                            type: string
                            description: A dataset, at the version it has when the
                              run starts.
                          task:
                            type: string
                            description: Another task's output.
                          port:
                            type: string
                            description: Which of that task's outputs, when it has
                              several.
                          file:
                            type: string
                            description: 'A file or folder: a path relative to the
                              manifest, s3:// or https://.'
                          input:
                            type: string
                            description: In a workflow that another calls, the caller's
                              input of this name.
                          stream:
                            type: string
                            enum:
                            - object
                            description: In a workflow with a stream, each object's
                              file. The task then runs once for each.
                          where:
                            type: string
                            description: A SQL condition on the rows, which may use
                              `$parameters`. Files that cannot match are not read.
                          columns:
                            type: array
                            items:
                              type: string
                            description: 'Read only these columns and the keys. SQL
                              bodies need none: their columns are found from the query.'
                    after:
                      type: array
                      description: Tasks that must end first, without passing data.
                      items:
                        type: string
                    map:
                      type: object
                      description: Applies the body to each primary key's value.
                      properties:
                        over:
                          type: string
                          description: The input to split, when there are several.
                            The others go whole to every worker.
                      nullable: true
                    reduce:
                      type: object
                      description: Applies the body to each group.
                      required:
                      - by
                      properties:
                        by:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The columns to group by.
                        over:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The inputs to group, when there are several.
                            Naming two or more joins them.
                      nullable: true
                    keys:
                      type: array
                      minItems: 1
                      items:
                        type: string
                      description: Makes a plain task's tables collections with this
                        primary key, so that a Map can follow.
                    sql:
                      type: string
                      description: A DuckDB query. Inputs are tables; parameters and
                        scalar inputs are `$name`.
                    python:
                      type: object
                      description: A Python function.
                      properties:
                        source:
                          type: string
                          description: Code that defines `run`.
                        function:
                          type: string
                          pattern: ^[\w.]+:\w+$
                          description: '`package.module:name`, shipped by spec.code
                            or the image.'
                        batch:
                          type: boolean
                          description: Call it once per partition rather than per
                            key or group. It must then return the key columns itself.
                    command:
                      type: array
                      minItems: 1
                      items:
                        type: string
                      description: An argv to run in the worker, with PARAM_<NAME>,
                        KEY_<NAME>, INPUT_<NAME> and OUTPUT in its environment.
                    container:
                      type: object
                      description: A command in any image.
                      required:
                      - image
                      properties:
                        image:
                          type: string
                          description: The image. It needs nothing of Shardflow's.
                          pattern: ^[A-Za-z0-9][^\s]*$
                        command:
                          type: array
                          items:
                            type: string
                          description: Replaces the image's entry point.
                        args:
                          type: array
                          items:
                            type: string
                          description: Arguments to the entry point.
                    workflow:
                      type: object
                      description: Another Workflow.
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: The Workflow to call.
                        parameters:
                          type: object
                          description: Its parameters' values. One not given here
                            takes the caller's of the same name, or else its default.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                    outputs:
                      type: object
                      description: Named output ports and their types. Python then
                        returns a dict by port; commands write to OUTPUT_<NAME>.
                      additionalProperties:
                        type: string
                        enum:
                        - scalar
                        - file
                        - table
                    when:
                      type: string
                      description: A SQL condition on `$parameters` and scalar inputs.
                        Unless it is true, the task is skipped.
                    retries:
                      description: How often to try a failed partition again.
                      properties:
                        limit:
                          type: integer
                          description: Further tries after the task's own code fails
                            or times out.
                          minimum: 0
                          maximum: 100
                        backoff:
                          type: string
                          description: The wait before the first retry. It doubles
                            each time.
                        maxBackoff:
                          type: string
                          description: The longest wait.
                        lostWorkers:
                          type: integer
                          description: Further tries after losing the worker, counted
                            apart from `limit`.
                          minimum: 0
                          maximum: 100
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    timeout:
                      type: string
                      description: Stops one try of one partition after this long.
                    env:
                      type: array
                      description: Environment variables for the body.
                      items:
                        type: object
                        description: An environment variable.
                        required:
                        - name
                        properties:
                          name:
                            type: string
                            description: The variable's name.
                          value:
                            type: string
                            description: Its value.
                          valueFrom:
                            type: object
                            description: Where to get its value.
                            required:
                            - secretKeyRef
                            properties:
                              secretKeyRef:
                                type: object
                                description: A Secret's value. It is masked in logs
                                  and never stored.
                                required:
                                - name
                                - key
                                properties:
                                  name:
                                    type: string
                                    description: The Secret's name.
                                  key:
                                    type: string
                                    description: The key within it.
                    resources:
                      type: object
                      description: Runs the task on pods of its own with these resources.
                      properties:
                        requests:
                          type: object
                          description: What the pod is guaranteed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                        limits:
                          type: object
                          description: What the pod may not exceed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                    parallelism:
                      type: integer
                      minimum: 1
                      description: The most partitions of this task that run at once.
                    cache:
                      type: boolean
                      description: 'Whether later runs reuse results for unchanged
                        inputs. Default: only for deterministic SQL.'
                    maxWholeInput:
                      x-kubernetes-int-or-string: true
                      description: Under Map or Reduce, the largest input that may
                        be sent whole to every worker.
              parameters:
                type: object
                description: Values that a run can set.
                additionalProperties:
                  description: 'A value given to a run. Written as a bare default
                    (`limit: 50`) or with these fields.'
                  properties:
                    type:
                      type: string
                      description: 'The type every value must have. Default: that
                        of `default`.'
                      enum:
                      - string
                      - integer
                      - number
                      - boolean
                      - date
                      - timestamp
                      - json
                    default:
                      description: The value when a run gives none. Without it the
                        parameter is required.
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    description:
                      type: string
                      description: What the parameter is for.
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
              outputs:
                type: object
                description: Results to publish. A run publishes all of them or none.
                additionalProperties:
                  type: object
                  description: A task's result, published as a dataset or returned
                    to a calling workflow.
                  required:
                  - task
                  properties:
                    task:
                      type: string
                      description: The task whose result this is.
                    port:
                      type: string
                      description: Which of its outputs, when it has several.
                    dataset:
                      type: string
                      description: The dataset to write. Without it the result only
                        goes to a calling workflow.
                    mode:
                      type: string
                      enum:
                      - replace
                      - append
                      - replaceWhere
                      description: 'Default: replace. Must be stated under a trigger,
                        and to write a dataset that something else filled.'
                    where:
                      type: string
                      description: For replaceWhere, the SQL condition on the rows
                        to replace, which every new row must meet.
              onExit:
                type: array
                description: Tasks that run after the others however the run ended,
                  with the parameters run_id, run_phase and run_message.
                maxItems: 100
                items:
                  type: object
                  description: 'A step of a workflow, with exactly one body: sql,
                    python, command, container or workflow.'
                  required:
                  - name
                  properties:
                    name:
                      type: string
                      description: Any text, unique in the workflow.
                      minLength: 1
                      maxLength: 253
                    inputs:
                      type: object
                      description: The body's inputs, by the name it knows them under.
                      additionalProperties:
                        type: object
                        description: 'Where one input comes from: exactly one of dataset,
                          task, file, input and stream.'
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
                            description: 'The files'' format; `lines` gives a row
                              per line, and `file` opaque files. Default: from the
                              extension.'
                          delimiter:
                            type: string
                            minLength: 1
                            maxLength: 1
                            description: 'The character between CSV fields. Default:
                              detected.'
                          encoding:
                            type: string
                            description: 'The text encoding, such as cp1252 or utf-16.
                              Default: UTF-8.'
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
                            description: Whether 01/02/2024 has the day or the month
                              first.
                          headerLine:
                            type: integer
                            minimum: 1
                            description: 'The line of a CSV file that holds the column
                              names. Default: detected.'
                          header:
                            type: array
                            minItems: 1
                            maxItems: 10000
                            items:
                              type: string
                            description: The column names of a CSV file that has none.
                              With `headerLine`, they replace those on that line.
                          quoting:
                            type: boolean
                            description: 'Whether a CSV field may be wrapped in quotes.
                              If false, quotes are ordinary text. Default: true.'
                          padRows:
                            type: boolean
                            description: 'Whether a CSV record may leave out its last
                              fields, which are then null. Default: false.'
                          comment:
                            type: string
                            pattern: ^[^"\s]{1,8}$
                            description: 'What starts a CSV line that is to be skipped,
                              such as #. Default: nothing.'
                          dataset:
                            type: string
                            description: A dataset, at the version it has when the
                              run starts.
                          task:
                            type: string
                            description: Another task's output.
                          port:
                            type: string
                            description: Which of that task's outputs, when it has
                              several.
                          file:
                            type: string
                            description: 'A file or folder: a path relative to the
                              manifest, s3:// or https://.'
                          input:
                            type: string
                            description: In a workflow that another calls, the caller's
                              input of this name.
                          stream:
                            type: string
                            enum:
                            - object
                            description: In a workflow with a stream, each object's
                              file. The task then runs once for each.
                          where:
                            type: string
                            description: A SQL condition on the rows, which may use
                              `$parameters`. Files that cannot match are not read.
                          columns:
                            type: array
                            items:
                              type: string
                            description: 'Read only these columns and the keys. SQL
                              bodies need none: their columns are found from the query.'
                    after:
                      type: array
                      description: Tasks that must end first, without passing data.
                      items:
                        type: string
                    map:
                      type: object
                      description: Applies the body to each primary key's value.
                      properties:
                        over:
                          type: string
                          description: The input to split, when there are several.
                            The others go whole to every worker.
                      nullable: true
                    reduce:
                      type: object
                      description: Applies the body to each group.
                      required:
                      - by
                      properties:
                        by:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The columns to group by.
                        over:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The inputs to group, when there are several.
                            Naming two or more joins them.
                      nullable: true
                    keys:
                      type: array
                      minItems: 1
                      items:
                        type: string
                      description: Makes a plain task's tables collections with this
                        primary key, so that a Map can follow.
                    sql:
                      type: string
                      description: A DuckDB query. Inputs are tables; parameters and
                        scalar inputs are `$name`.
                    python:
                      type: object
                      description: A Python function.
                      properties:
                        source:
                          type: string
                          description: Code that defines `run`.
                        function:
                          type: string
                          pattern: ^[\w.]+:\w+$
                          description: '`package.module:name`, shipped by spec.code
                            or the image.'
                        batch:
                          type: boolean
                          description: Call it once per partition rather than per
                            key or group. It must then return the key columns itself.
                    command:
                      type: array
                      minItems: 1
                      items:
                        type: string
                      description: An argv to run in the worker, with PARAM_<NAME>,
                        KEY_<NAME>, INPUT_<NAME> and OUTPUT in its environment.
                    container:
                      type: object
                      description: A command in any image.
                      required:
                      - image
                      properties:
                        image:
                          type: string
                          description: The image. It needs nothing of Shardflow's.
                          pattern: ^[A-Za-z0-9][^\s]*$
                        command:
                          type: array
                          items:
                            type: string
                          description: Replaces the image's entry point.
                        args:
                          type: array
                          items:
                            type: string
                          description: Arguments to the entry point.
                    workflow:
                      type: object
                      description: Another Workflow.
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: The Workflow to call.
                        parameters:
                          type: object
                          description: Its parameters' values. One not given here
                            takes the caller's of the same name, or else its default.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                    outputs:
                      type: object
                      description: Named output ports and their types. Python then
                        returns a dict by port; commands write to OUTPUT_<NAME>.
                      additionalProperties:
                        type: string
                        enum:
                        - scalar
                        - file
                        - table
                    when:
                      type: string
                      description: A SQL condition on `$parameters` and scalar inputs.
                        Unless it is true, the task is skipped.
                    retries:
                      description: How often to try a failed partition again.
                      properties:
                        limit:
                          type: integer
                          description: Further tries after the task's own code fails
                            or times out.
                          minimum: 0
                          maximum: 100
                        backoff:
                          type: string
                          description: The wait before the first retry. It doubles
                            each time.
                        maxBackoff:
                          type: string
                          description: The longest wait.
                        lostWorkers:
                          type: integer
                          description: Further tries after losing the worker, counted
                            apart from `limit`.
                          minimum: 0
                          maximum: 100
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    timeout:
                      type: string
                      description: Stops one try of one partition after this long.
                    env:
                      type: array
                      description: Environment variables for the body.
                      items:
                        type: object
                        description: An environment variable.
                        required:
                        - name
                        properties:
                          name:
                            type: string
                            description: The variable's name.
                          value:
                            type: string
                            description: Its value.
                          valueFrom:
                            type: object
                            description: Where to get its value.
                            required:
                            - secretKeyRef
                            properties:
                              secretKeyRef:
                                type: object
                                description: A Secret's value. It is masked in logs
                                  and never stored.
                                required:
                                - name
                                - key
                                properties:
                                  name:
                                    type: string
                                    description: The Secret's name.
                                  key:
                                    type: string
                                    description: The key within it.
                    resources:
                      type: object
                      description: Runs the task on pods of its own with these resources.
                      properties:
                        requests:
                          type: object
                          description: What the pod is guaranteed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                        limits:
                          type: object
                          description: What the pod may not exceed.
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                    parallelism:
                      type: integer
                      minimum: 1
                      description: The most partitions of this task that run at once.
                    cache:
                      type: boolean
                      description: 'Whether later runs reuse results for unchanged
                        inputs. Default: only for deterministic SQL.'
                    maxWholeInput:
                      x-kubernetes-int-or-string: true
                      description: Under Map or Reduce, the largest input that may
                        be sent whole to every worker.
              workers:
                type: object
                description: The pods that execute a run.
                properties:
                  min:
                    type: integer
                    description: Workers kept for the whole run. With 0, a run that
                      fits one partition executes inside the driver.
                    minimum: 0
                    maximum: 1000
                  max:
                    type: integer
                    description: The most workers at once.
                    minimum: 0
                    maximum: 1000
                  runsPerWorker:
                    type: integer
                    description: 'Partitions per worker: workers wanted = ceil(size
                      / partitionSize / runsPerWorker).'
                    minimum: 1
                  image:
                    type: string
                    description: An image built on Shardflow's, for the driver and
                      workers.
                  pip:
                    type: array
                    description: Requirements to install before Python and command
                      bodies run.
                    items:
                      type: string
                  resources:
                    type: object
                    description: Resources of each pod. A worker runs one partition
                      at a time per whole CPU.
                    properties:
                      requests:
                        type: object
                        description: What the pod is guaranteed.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        description: What the pod may not exceed.
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                  maxMemory:
                    x-kubernetes-int-or-string: true
                    description: 'After an out-of-memory kill, pods get twice the
                      memory, up to this. Default: four times the limit.'
                  podTemplate:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    description: Pod metadata and scheduling fields, from an allow-list.
                  pendingDeadline:
                    type: string
                    description: Fails the run when a pod it cannot do without has
                      not started after this long.
                  keepWarm:
                    type: string
                    description: Keeps the pods this long after a run, for the next
                      run of this Workflow.
              partitionSize:
                x-kubernetes-int-or-string: true
                description: 'Uncompressed bytes per partition of intermediate results.
                  Default: their dataset''s, or 64Mi.'
              code:
                description: Files to ship with the tasks.
                properties:
                  path:
                    type: string
                    description: A folder relative to the manifest.
                  configMap:
                    type: string
                    description: A ConfigMap whose keys are file names.
                  uri:
                    type: string
                    description: An s3:// folder, or a file or .zip archive at s3://
                      or https://.
                x-kubernetes-preserve-unknown-fields: true
                nullable: true
              stream:
                type: object
                description: Runs the tasks on each object of a source as it arrives.
                required:
                - source
                properties:
                  source:
                    type: object
                    description: Where objects come from.
                    properties:
                      uri:
                        type: string
                        minLength: 1
                        maxLength: 2048
                        description: A path relative to the manifest, or s3://. Each
                          file is one object, and `{x}` captures one of its keys.
                      secretRef:
                        type: object
                        description: For s3://, holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
                          and optionally AWS_REGION and AWS_ENDPOINT_URL.
                        required:
                        - name
                        properties:
                          name:
                            type: string
                            description: The Secret's name.
                      watch:
                        type: boolean
                        description: Keeps following the uri until the run is cancelled.
                      settle:
                        type: string
                        description: In a watched folder, a file is taken once it
                          has not changed for this long.
                      producer:
                        type: object
                        description: Takes what producers send, until one ends the
                          stream.
                        required:
                        - keys
                        properties:
                          keys:
                            type: array
                            description: The attributes that together name one object.
                            minItems: 1
                            maxItems: 16
                            items:
                              type: string
                  burst:
                    type: object
                    description: Which objects belong together.
                    properties:
                      by:
                        x-kubernetes-preserve-unknown-fields: true
                        description: The keys that a burst's objects share. Without
                          any, all objects are one burst.
                      closeAfter:
                        type: string
                        description: While the source is followed, a burst is complete
                          once nothing has joined it for this long.
                      deadline:
                        type: string
                        description: A burst not committed this long after its first
                          object arrived counts as missed. It is still finished.
                  migration:
                    type: boolean
                    description: Whether a worker that runs out of objects takes some
                      from another.
                  groups:
                    type: array
                    description: Splits the workers into groups. An object moves between
                      groups only when its own has none to spare.
                    maxItems: 32
                    items:
                      type: object
                      description: Workers that are near each other, such as those
                        of one site or node pool.
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          description: Steps find it in SHARDFLOW_GROUP.
                        max:
                          type: integer
                          minimum: 1
                          maximum: 1000
                          description: The most workers in this group. `workers.max`
                            bounds all groups together.
                        resources:
                          type: object
                          description: Overrides workers.resources.
                          properties:
                            requests:
                              type: object
                              description: What the pod is guaranteed.
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                            limits:
                              type: object
                              description: What the pod may not exceed.
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                        podTemplate:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                          description: Takes the place of workers.podTemplate.
              trigger:
                type: object
                description: Starts runs on a schedule or on new data, rather than
                  on apply.
                properties:
                  schedule:
                    type: string
                    description: A cron expression of five fields, or a name such
                      as @daily.
                  datasets:
                    type: array
                    minItems: 1
                    maxItems: 100
                    items:
                      type: string
                    description: A new version of any of these starts a run.
                  settle:
                    type: string
                    description: 'With datasets: commits less than this apart give
                      one run, which waits at most twelve times as long.'
                  timeZone:
                    type: string
                    description: The zone the schedule is read in, such as Europe/Berlin.
                  concurrency:
                    type: string
                    description: 'When a run is still going at the next slot: wait
                      for it, skip the slot, run beside it, or cancel it.'
                    enum:
                    - Queue
                    - Forbid
                    - Allow
                    - Replace
                  parameter:
                    type: string
                    description: 'The parameter that receives the slot: its local
                      date for type date, else its time.'
                  startingDeadline:
                    type: string
                    description: A slot missed by more than this, as when the operator
                      was down, is skipped.
              runOnApply:
                type: boolean
                description: Whether applying a new or changed spec starts a run.
                  False makes a template.
              suspend:
                type: boolean
                description: While true, no run and no further partition starts.
              deadline:
                type: string
                description: Fails a run that takes longer than this.
              history:
                type: object
                description: How long ended runs are kept.
                properties:
                  limit:
                    type: integer
                    description: The most ended runs kept.
                    minimum: 1
                    maximum: 10000
                  ttl:
                    type: string
                    description: Removes a run this long after it ended.
          status:
            type: object
            description: What the operator last observed.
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
              schedule:
                type: object
                description: Where the trigger stands.
                required:
                - expression
                - handledUntil
                properties:
                  expression:
                    type: string
                    description: The schedule and time zone that the times below belong
                      to.
                  handledUntil:
                    type: string
                    description: Every slot up to this time has been started or skipped.
                    format: date-time
                  next:
                    type: string
                    format: date-time
                    description: The next slot.
              trigger:
                type: object
                description: Where the trigger on new data stands.
                required:
                - datasets
                - since
                properties:
                  datasets:
                    type: array
                    description: The datasets that it follows.
                    items:
                      type: string
                  since:
                    type: string
                    description: Commits from this time on start a run.
                    format: date-time
                  problem:
                    type: string
                    description: Why no run starts for now. Commits made meanwhile
                      still count.
              warm:
                type: object
                description: Pods kept for the next run.
                required:
                - crew
                - fingerprint
                - until
                properties:
                  crew:
                    type: object
                    description: The pods.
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
                        description: Whether the driver has default settings, to run
                          exit handlers where the workflow's own could not start.
                  fingerprint:
                    type: string
                    description: Identifies their image, resources, Secrets and code.
                      Only a run with the same one takes them.
                  until:
                    type: string
                    description: When they are removed.
                    format: date-time
