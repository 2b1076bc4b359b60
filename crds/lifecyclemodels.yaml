# Generated from the models by `python -m shardflow.api.crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lifecyclemodels.shardflow.io
  labels:
    app.kubernetes.io/name: shardflow
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: shardflow.io
  scope: Namespaced
  names:
    kind: LifecycleModel
    plural: lifecyclemodels
    singular: lifecyclemodel
    shortNames:
    - sflc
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
    - name: DeadlockFree
      type: string
      jsonPath: .status.conditions[?(@.type=="DeadlockFree")].status
    - name: Terminable
      type: string
      jsonPath: .status.conditions[?(@.type=="Terminable")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        type: object
        description: The states that a kind of data passes through, checked as they
          happen, and what to do at each step.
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
            description: A Petri net in which each data item has its own marking,
              and each token is one replica.
            required:
            - transitions
            properties:
              places:
                type: array
                description: The states of a replica. Created and Terminated always
                  exist.
                maxItems: 1000
                items:
                  type: string
              transitions:
                type: array
                description: The operations.
                minItems: 1
                maxItems: 1000
                items:
                  type: object
                  description: An operation on a data item, which moves its tokens.
                    A place listed twice is an arc of weight two.
                  required:
                  - name
                  - from
                  properties:
                    name:
                      type: string
                      description: The name it is published under.
                    from:
                      type: array
                      description: The places it takes a token from.
                      minItems: 1
                      maxItems: 1000
                      items:
                        type: string
                    to:
                      type: array
                      maxItems: 1000
                      items:
                        type: string
                      description: The places it puts a token on. More than it takes
                        makes replicas; fewer drops some.
                    compose:
                      type: string
                      description: Starts a linked life cycle in this model. Without
                        `to` the tokens stay where they are.
                    guard:
                      type: object
                      description: Only tokens that meet this can be taken.
                      properties:
                        tagged:
                          type: array
                          description: Tags that it must all have.
                          maxItems: 32
                          items:
                            type: string
                        untagged:
                          type: array
                          description: Tags that it must not have.
                          maxItems: 32
                          items:
                            type: string
                    tag:
                      type: array
                      description: Tags added to the tokens it puts.
                      maxItems: 32
                      items:
                        type: string
                    untag:
                      type: array
                      description: Tags removed from them.
                      maxItems: 32
                      items:
                        type: string
                    after:
                      type: string
                      description: Fires by itself this long after its tokens arrived.
                        It can still be published earlier.
                    restartClock:
                      type: boolean
                      description: Whether a token that it puts back on the same place
                        counts as newly arrived.
                    limit:
                      type: object
                      description: Throttles it across all items.
                      required:
                      - count
                      - per
                      properties:
                        count:
                          type: integer
                          description: The most firings in any window of length `per`.
                          minimum: 1
                          maximum: 1000000
                        per:
                          type: string
                          description: The length of the window.
                        otherwise:
                          type: string
                          description: The transition that fires instead once the
                            limit is reached. Without it the publisher is refused.
              handlers:
                type: array
                description: Reactions. They run one at a time, in the order of the
                  log and then of this list.
                maxItems: 100
                items:
                  type: object
                  description: 'What to do when a transition fires: exactly one of
                    workflow, publish, webhook, copy, verify and delete.'
                  required:
                  - transition
                  properties:
                    transition:
                      type: string
                      description: The transition to react to, or `create`.
                    guard:
                      type: object
                      description: Reacts only when the token meets this after the
                        transition.
                      properties:
                        tagged:
                          type: array
                          description: Tags that it must all have.
                          maxItems: 32
                          items:
                            type: string
                        untagged:
                          type: array
                          description: Tags that it must not have.
                          maxItems: 32
                          items:
                            type: string
                    workflow:
                      type: string
                      description: Starts one run, with those of the parameters item,
                        key, replica, attributes and links that it declares.
                    publish:
                      type: string
                      description: Publishes this transition for the same item.
                    webhook:
                      type: string
                      pattern: ^https?://[!-~]+$
                      maxLength: 2048
                      description: Posts the event to this URL as a CloudEvent. The
                        service's allow-list must cover it.
                    copy:
                      type: object
                      description: Copies the item's object.
                      required:
                      - from
                      - to
                      properties:
                        from:
                          type: string
                          description: 'Where the original is: store://PREFIX, s3://BUCKET/PREFIX
                            or, on a laptop, a folder.'
                          maxLength: 1024
                        to:
                          type: string
                          description: Where the copy is.
                          maxLength: 1024
                    verify:
                      type: object
                      description: Fails unless the two objects have the same content.
                      required:
                      - from
                      - to
                      properties:
                        from:
                          type: string
                          description: 'Where the original is: store://PREFIX, s3://BUCKET/PREFIX
                            or, on a laptop, a folder.'
                          maxLength: 1024
                        to:
                          type: string
                          description: Where the copy is.
                          maxLength: 1024
                    delete:
                      type: string
                      maxLength: 1024
                      description: Deletes the item's object from this location.
                    retries:
                      type: integer
                      description: Further tries before the event becomes a dead letter.
                      minimum: 0
                      maximum: 100
                    backoff:
                      type: string
                      description: The wait before the first retry. It doubles each
                        time, up to five minutes.
                    onFailure:
                      type: string
                      description: The transition to publish when the last try has
                        failed.
              collectors:
                type: array
                description: Sources of transitions.
                maxItems: 20
                items:
                  type: object
                  description: 'Turns what another system does into transitions: exactly
                    one of watch and cloudEvent.'
                  properties:
                    watch:
                      type: string
                      maxLength: 1024
                      description: Each new file or object below this location becomes
                        an item, with the attributes key, uri, size and etag.
                    cloudEvent:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: A CloudEvents type. The event's subject is the
                        item, and its data are the attributes.
                    publish:
                      type: array
                      description: The transitions to publish for a new object, or
                        for the CloudEvent (where `create` makes the item).
                      maxItems: 16
                      items:
                        type: string
                    changed:
                      type: string
                      description: The transition for an overwritten object. Without
                        it the old one counts as removed and the new one is new.
                    removed:
                      type: string
                      description: The transition for an object that has vanished.
                    every:
                      type: string
                      description: 'How often to list the location. Default: 1s for
                        a folder, 30s for a bucket, which also sends notifications.'
                    settle:
                      type: string
                      description: A file in a folder counts once it has been left
                        alone for this long.
          status:
            type: object
            description: What the operator last observed.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this status is about.
              generationInForce:
                type: integer
                description: The generation that transitions are checked against.
                  It stays behind while an edit is refused.
              phase:
                type: string
                enum:
                - Pending
                - Active
                - Failed
                description: Active while this spec is in force, Failed if it is refused,
                  and Pending while the service does not answer.
              message:
                type: string
                description: What went wrong, if anything.
              conditions:
                type: array
                description: Ready, Reconciling and Stalled; then Bounded, DeadlockFree,
                  NoDeadTransitions, Live and Terminable.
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
              tokens:
                type: object
                description: Tokens by place over all items, counted every 30 seconds,
                  or less often where that is slow.
                additionalProperties:
                  type: integer
