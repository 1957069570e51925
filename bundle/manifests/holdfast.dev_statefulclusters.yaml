apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  creationTimestamp: null
  name: statefulclusters.holdfast.dev
spec:
  group: holdfast.dev
  names:
    kind: StatefulCluster
    listKind: StatefulClusterList
    plural: statefulclusters
    shortNames:
    - stc
    singular: statefulcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.engine
      name: Engine
      type: string
    - jsonPath: .spec.shards
      name: Shards
      type: integer
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.healthyMembers
      name: Healthy
      type: integer
    - jsonPath: .status.members[?(@.role=="Primary")].name
      name: Primary
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.held.revision
      name: Held
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: StatefulCluster is a database whose pods restart only when you
          ask.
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
            description: StatefulClusterSpec is the database that you ask for.
            properties:
              auth:
                description: Auth says where the clients' password comes from. By
                  default it is generated into the Secret <name>-auth.
                properties:
                  disabled:
                    description: Disabled lets clients in with no password.
                    type: boolean
                  secretName:
                    description: |-
                      SecretName names your own Secret, with the password under the key "password".
                      A second one under "previousPassword" is valid too.
                    maxLength: 253
                    type: string
                  usersSecretName:
                    description: UsersSecretName names a Secret with more users, as
                      an ACL file under the key "users.acl".
                    maxLength: 253
                    type: string
                type: object
              cassandra:
                description: Cassandra holds what only that engine has.
                properties:
                  additionalSeeds:
                    description: AdditionalSeeds are hosts in the ring's other datacenters.
                      With any, a new cluster joins their ring and founds none.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  clusterName:
                    description: ClusterName is shared by all datacenters of a ring.
                      The default is metadata.name. It cannot change.
                    maxLength: 128
                    type: string
                  datacenter:
                    description: Datacenter is the name that keyspaces use for these
                      members. The default is dc1. It cannot change.
                    maxLength: 64
                    type: string
                type: object
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: Config holds the engine's own settings, each any YAML
                  value. Keep secrets out of it.
                maxProperties: 512
                type: object
              engine:
                description: Engine is the kind of database.
                enum:
                - Valkey
                - Redis
                - Dragonfly
                - Cassandra
                - M3DB
                type: string
              image:
                description: Image holds the database server. The operator never picks
                  a version for you.
                maxLength: 512
                minLength: 1
                type: string
              m3db:
                description: M3DB holds what only that engine has.
                properties:
                  etcdEndpoints:
                    description: EtcdEndpoints are the URLs of the etcd that holds
                      the placement.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  namespaces:
                    description: |-
                      Namespaces are created where they are missing. Exactly one has no resolution, and takes the samples as they are written.
                      The default is one named default.
                    items:
                      description: M3DBNamespace is a set of series that are kept
                        equally long.
                      properties:
                        blockSize:
                          description: BlockSize is the stretch of time that one file
                            covers. The default follows the retention.
                          maxLength: 32
                          type: string
                        name:
                          description: Name is the namespace's.
                          maxLength: 128
                          minLength: 1
                          type: string
                        resolution:
                          description: Resolution makes this a downsampled copy, with
                            one sample of each series for each such stretch of time.
                          maxLength: 32
                          type: string
                        retention:
                          description: Retention is how long samples are kept, such
                            as 48h or 30d. The default is 48h.
                          maxLength: 32
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  numberOfShards:
                    description: NumberOfShards is how many parts the series are spread
                      over. The default is 256. It cannot change.
                    format: int32
                    maximum: 4096
                    minimum: 1
                    type: integer
                type: object
              networkPolicy:
                description: NetworkPolicy says who may connect to the pods.
                properties:
                  clientsFrom:
                    description: ClientsFrom lists who may reach the client port,
                      as the "from" of a NetworkPolicy does. Without it, anyone may.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  disabled:
                    description: Disabled leaves the NetworkPolicy out.
                    type: boolean
                  peersFrom:
                    description: PeersFrom lists who else may reach the ports that
                      members use among themselves.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              podTemplate:
                description: PodTemplate is a strategic merge patch for the pods.
                  The database container is named "db".
                type: object
                x-kubernetes-preserve-unknown-fields: true
              racks:
                description: Racks spread a Cassandra or M3DB ring over zones. They
                  can be added and removed, but a cluster has racks from its creation
                  or never.
                items:
                  description: Rack is a part of a ring that may fail as a whole.
                  properties:
                    name:
                      description: Name is what the database calls the rack. Its StatefulSet
                        is <cluster>-<name>.
                      maxLength: 32
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    zone:
                      description: Zone keeps the rack's pods on nodes with this topology.kubernetes.io/zone.
                        It cannot change.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              replicaOf:
                description: ReplicaOf has a new cluster copy and follow a primary
                  outside it. Removing it makes the cluster writable, for good.
                properties:
                  host:
                    description: Host is a DNS name, as the cluster's pods would resolve
                      it, or an IP address.
                    maxLength: 253
                    minLength: 1
                    type: string
                  port:
                    description: Port is that of the server. The default is the engine's
                      usual one.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  secretKey:
                    description: SecretKey is the key of the password in that Secret.
                      The default is "password".
                    maxLength: 253
                    type: string
                  secretName:
                    description: SecretName names the Secret that holds the server's
                      password. Without it, no password is sent.
                    maxLength: 253
                    type: string
                  tls:
                    description: TLS is true where the server speaks TLS. Members
                      show it the certificate of spec.tls, and trust the CAs of spec.tls.
                    type: boolean
                  username:
                    description: Username is the user to log in as. Without it, that
                      is the server's default user.
                    maxLength: 253
                    type: string
                required:
                - host
                type: object
              replicas:
                default: 3
                description: Replicas is the number of pods, the primary included.
                  With shards or racks, each has this many.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              resources:
                description: Resources are those of the database container. The database's
                  own memory limit follows from them.
                properties:
                  limits:
                    additionalProperties:
                      description: Quantity is a Kubernetes quantity, such as 1Gi,
                        500m or 0.5.
                      x-kubernetes-preserve-unknown-fields: true
                    description: Limits are what the container may use.
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      description: Quantity is a Kubernetes quantity, such as 1Gi,
                        500m or 0.5.
                      x-kubernetes-preserve-unknown-fields: true
                    description: Requests are what the scheduler reserves.
                    maxProperties: 16
                    type: object
                type: object
              rollout:
                description: Rollout says when changes reach the pods.
                properties:
                  operatorChanges:
                    description: |-
                      OperatorChanges says what to do when the operator would deploy something different for the same spec:
                      Hold it until you ask (the default), or Apply it at once.
                    enum:
                    - Hold
                    - Apply
                    type: string
                  paused:
                    description: Paused stops planned changes to pods. Failover, repair
                      and scaling go on.
                    type: boolean
                  progressDeadline:
                    description: ProgressDeadline is how long a rollout may make no
                      progress before it is stopped. The default is 10m.
                    maxLength: 32
                    type: string
                  soak:
                    description: Soak makes the first changed pod a canary, which
                      must stay healthy this long before the next is changed.
                    maxLength: 32
                    type: string
                  step:
                    description: 'Step is how much of a ring restarts at once: a Pod
                      (the default), or a Rack where replication proves that quorum
                      survives.'
                    enum:
                    - Pod
                    - Rack
                    type: string
                  windows:
                    description: Windows are the times at which planned changes to
                      pods may begin. Without any, that is always.
                    items:
                      description: Window is a stretch of time that recurs.
                      properties:
                        duration:
                          description: Duration is how long it stays open.
                          maxLength: 32
                          type: string
                        schedule:
                          description: 'Schedule says when it opens, in the five fields
                            of cron: "0 2 * * SAT".'
                          maxLength: 256
                          type: string
                        timeZone:
                          description: TimeZone is that of the schedule, such as Europe/Berlin.
                            The default is UTC.
                          maxLength: 64
                          type: string
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              serviceTemplate:
                description: ServiceTemplate is a strategic merge patch for the Services
                  that clients use.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              shards:
                description: |-
                  Shards turns on cluster mode, for Valkey and Redis: the keys are spread over this many primaries, each with its replicas.
                  Their number can change, but a cluster has shards from its creation or never.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              stopped:
                description: Stopped removes the pods and keeps the volumes.
                type: boolean
              storage:
                description: Storage is where each member keeps its data.
                properties:
                  ephemeral:
                    description: Ephemeral keeps the data in the pods alone. It ends
                      with the last of them.
                    type: boolean
                  size:
                    description: Size of each member's volume. It can grow, with no
                      restart, where the storage class allows.
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: |-
                      StorageClassName is the class of the volumes. Without it, the default class is used.
                      After a change, a Replace task moves each member to the new class.
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'set storage.size, or storage.ephemeral: true'
                  rule: has(self.size) || (has(self.ephemeral) && self.ephemeral)
              tls:
                description: |-
                  TLS encrypts every connection: of clients, between members, and of the operator.
                  Once the cluster has run, it can be added or removed only while the cluster is stopped.
                properties:
                  caSecretName:
                    description: CASecretName names a Secret whose "ca.crt" is used
                      in place of that one.
                    maxLength: 253
                    type: string
                  secretName:
                    description: SecretName names a Secret with the keys "tls.crt",
                      "tls.key" and "ca.crt", as cert-manager writes it.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - secretName
                type: object
            required:
            - engine
            - image
            - storage
            type: object
            x-kubernetes-validations:
            - fieldPath: .cassandra
              message: is only for the engine Cassandra
              rule: '!has(self.cassandra) || self.engine == ''Cassandra'''
            - fieldPath: .m3db
              message: is only for the engine M3DB
              rule: '!has(self.m3db) || self.engine == ''M3DB'''
          status:
            default:
              observedGeneration: -1
            description: The default keeps kstatus from calling a new cluster current.
            properties:
              canary:
                description: Canary follows the first changed pod of a rollout that
                  has a soak.
                properties:
                  healthySince:
                    description: HealthySince is since when every pod that runs it
                      has been healthy.
                    format: date-time
                    type: string
                  passed:
                    description: Passed is true once that has lasted for the whole
                      soak.
                    type: boolean
                  relapses:
                    description: Relapses counts the times that such a pod has restarted
                      or turned unready. The third fails the rollout.
                    format: int32
                    type: integer
                  revision:
                    description: Revision is the one on trial.
                    maxLength: 63
                    type: string
                required:
                - revision
                type: object
              conditions:
                description: Conditions are Ready, Available, Reconciling, Stalled
                  and ChangesHeld.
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
              healthyMembers:
                description: HealthyMembers counts the members that are ready.
                format: int32
                type: integer
              held:
                description: Held is what this operator would change, and holds back
                  until you ask.
                properties:
                  changes:
                    description: 'Changes lists the differences, each as "path: old
                      -> new".'
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  introducedBy:
                    description: IntroducedBy is the operator version that brought
                      this held revision.
                    maxLength: 253
                    type: string
                  operatorUpgrades:
                    description: OperatorUpgrades counts the changes of operator version
                      that have been held, the one that began it included.
                    format: int32
                    type: integer
                  operatorVersion:
                    description: OperatorVersion is the operator version that holds
                      it now.
                    maxLength: 253
                    type: string
                  revision:
                    description: Revision is the value for the annotation holdfast.dev/apply-held.
                    maxLength: 63
                    type: string
                  since:
                    description: Since is when changes were first held.
                    format: date-time
                    type: string
                required:
                - revision
                - since
                type: object
              members:
                description: Members has an item for each member of the database.
                items:
                  description: Member is one database server.
                  properties:
                    name:
                      description: Name is that of its pod.
                      maxLength: 63
                      type: string
                    ready:
                      description: Ready is true when its pod is ready and the database
                        finds it healthy.
                      type: boolean
                    revision:
                      description: Revision is what its pod runs.
                      maxLength: 63
                      type: string
                    role:
                      description: Role is what the database says that it is.
                      enum:
                      - Primary
                      - Replica
                      - Member
                      - Unknown
                      type: string
                    waitingFor:
                      description: WaitingFor names what keeps it from being healthy,
                        or from taking its turn in a rollout.
                      maxLength: 63
                      type: string
                  required:
                  - name
                  - ready
                  - role
                  type: object
                maxItems: 4096
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              operator:
                description: Operator is the operator that looks after the cluster.
                properties:
                  defaults:
                    description: Defaults is a digest of POD_DEFAULTS, and of whether
                      the platform assigns user ids.
                    maxLength: 63
                    type: string
                  version:
                    description: Version is the operator's.
                    maxLength: 253
                    type: string
                type: object
              progress:
                description: Progress is the furthest that unfinished work has come.
                  The progress deadline counts from it.
                properties:
                  goal:
                    description: Goal identifies the work that the mark belongs to.
                    maxLength: 253
                    type: string
                  steps:
                    description: Steps counts what members have finished.
                    format: int32
                    type: integer
                  time:
                    description: Time is when the mark last rose.
                    format: date-time
                    type: string
                  transfer:
                    description: Transfer grows as members load and copy data.
                    format: int64
                    type: integer
                required:
                - goal
                - steps
                - time
                type: object
              replicas:
                description: Replicas counts the pods of the first group, for the
                  scale subresource.
                format: int32
                type: integer
              revision:
                description: Revision is what every pod should run.
                maxLength: 63
                type: string
              secrets:
                description: Secrets lists the Secrets that every member has taken,
                  each with the version that they have.
                items:
                  description: SecretVersion is a Secret at one moment.
                  properties:
                    name:
                      description: Name is the Secret's.
                      maxLength: 253
                      type: string
                    resourceVersion:
                      description: ResourceVersion is its metadata.resourceVersion.
                      maxLength: 253
                      type: string
                  required:
                  - name
                  - resourceVersion
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              selector:
                description: Selector selects those pods, for the scale subresource.
                maxLength: 512
                type: string
              waitingUntil:
                description: WaitingUntil is when the soak ends or the next window
                  opens, while a planned change waits for that.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 52 characters, to fit in the labels
            of its pods
          rule: size(self.metadata.name) <= 52
        - message: metadata.name must start with a letter and hold only lower-case
            letters, digits and '-', as it names a Service
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
status:
  acceptedNames:
    kind: ""
    plural: ""
  conditions: null
  storedVersions: null
