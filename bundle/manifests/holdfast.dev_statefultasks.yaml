apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  creationTimestamp: null
  name: statefultasks.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: StatefulTask
    listKind: StatefulTaskList
    plural: statefultasks
    shortNames:
    - stt
    singular: statefultask
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.member
      name: Member
      type: string
    - jsonPath: .status.conditions[?(@.type=="Complete")].reason
      name: Status
      type: string
    - jsonPath: .status.maintenance.progress
      name: Done
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Complete")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          StatefulTask is one job on a StatefulCluster, with a recorded result. Tasks on one cluster run in the order
          in which they were created, and a name runs once.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: StatefulTaskSpec is the job that you ask for.
            properties:
              action:
                description: Action is what to do.
                enum:
                - Restart
                - ApplyHeld
                - Switchover
                - Replace
                - Cleanup
                - Repair
                - Compact
                - Flush
                - UpgradeSSTables
                - Rebuild
                - Snapshot
                type: string
              args:
                additionalProperties:
                  description: 'Arg is the value of a task''s option: text, a number
                    or a boolean.'
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Args are the action's own options: "revision" for ApplyHeld, "discardData" for Replace,
                  and for maintenance those that the engine names, such as "keyspace".
                maxProperties: 16
                type: object
              cluster:
                description: Cluster names a StatefulCluster in the task's namespace.
                maxLength: 63
                minLength: 1
                type: string
              ignoreWindows:
                description: IgnoreWindows lets the task run outside the cluster's
                  rollout.windows, and without waiting for rollout.soak.
                type: boolean
              member:
                description: |-
                  Member names a pod: the one to replace, the one that a switchover makes the primary,
                  or the only one to do maintenance on.
                maxLength: 63
                type: string
            required:
            - action
            - cluster
            type: object
            x-kubernetes-validations:
            - message: a task cannot be changed; delete it, and create one with a
                new name
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: The default keeps kstatus from calling a new task current.
            properties:
              completionTime:
                description: CompletionTime is when it succeeded or failed.
                format: date-time
                type: string
              conditions:
                description: |-
                  Conditions are Complete and Failed, and Reconciling and Stalled for kstatus.
                  The reason and message of Complete always tell where the task stands.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              maintenance:
                description: Maintenance is how far a task that goes member by member
                  has come.
                properties:
                  attempts:
                    description: Attempts counts the server processes of that member
                      which have been given the job. A restart starts it over.
                    format: int32
                    type: integer
                  done:
                    description: Done names those members.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-list-type: atomic
                  member:
                    description: Member is the one whose turn it is.
                    maxLength: 63
                    type: string
                  process:
                    description: Process identifies the last of them.
                    maxLength: 256
                    type: string
                  progress:
                    description: Progress counts the members that are done, as in
                      "2/6".
                    maxLength: 16
                    type: string
                  since:
                    description: Since is when that attempt began. It is absent while
                      the task waits for the cluster.
                    format: date-time
                    type: string
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              position:
                description: Position orders tasks that were created in the same second.
                  It is the resourceVersion at which the task was first seen.
                maxLength: 63
                type: string
              startTime:
                description: StartTime is when the task's turn came.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.cluster
    served: true
    storage: true
    subresources:
      status: {}
status:
  acceptedNames:
    kind: ""
    plural: ""
  conditions: null
  storedVersions: null
