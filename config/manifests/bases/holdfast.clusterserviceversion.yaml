# The hand-written part of the ClusterServiceVersion. `make bundle` adds the Deployment, permissions and examples.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: holdfast.v0.0.0
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  annotations:
    alm-examples: "[]"
    capabilities: Seamless Upgrades
    categories: Database
    containerImage: localhost:5000/holdfast:v0.1.0
    description: Runs Valkey, Redis and Dragonfly. No pod restarts unless you ask, and a restart that you ask for loses nothing.
    support: Community
    operatorframework.io/suggested-namespace: holdfast-system
    features.operators.openshift.io/disconnected: "true"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
spec:
  displayName: Holdfast
  version: 0.0.0
  maturity: alpha
  minKubeVersion: 1.31.0
  provider:
    name: Holdfast
  keywords: [database, valkey, redis, dragonfly, cache, failover, rolling restart]
  description: |
    Holdfast runs Valkey, Redis and Dragonfly, as one primary with replicas or, the first two, with shards. It makes one promise:
    **no pod restarts unless you asked for it, and a restart that you asked for loses nothing.**

    ### Upgrades that restart nothing

    A new operator often renders pods a little differently, and so restarts every database that it manages.
    Holdfast keeps a log of what it deployed, and goes on deploying that. What a new version would change is listed in
    each cluster's `status.held`, and waits for you. Automatic approval is safe for your pods.

    ### Restarts that lose nothing

    Replicas go first, one at a time and by eviction, so node drains share the same budget. The primary hands over to
    a replica that has every write before it goes. A crash is different: it can lose the last writes, which no replica had yet.

    ### Getting started

    Create a `StatefulCluster` from one of the examples. Clients write to the Service `<name>` and read from
    `<name>-read`, with the password in the Secret `<name>-auth`.

    | To | Run |
    |---|---|
    | see what is held | `kubectl get stc <name> -o jsonpath='{.status.held}'` |
    | apply it | `kubectl annotate --overwrite stc <name> holdfast.dev/apply-held=<status.held.revision>` |
    | restart, and take it along | `kubectl annotate --overwrite stc <name> holdfast.dev/restart=<a new value>` |

    ### Options

    None is needed. To add pull secrets, tolerations or a sidecar to every database pod, set `POD_DEFAULTS` to a pod
    template patch in the Subscription's `spec.config.env`. Changing it is held like an upgrade.

    You name each database's image, and no container of Holdfast's runs beside it. A disconnected cluster needs
    only the operator's image and yours. Uninstalling Holdfast leaves the databases serving, with no failover.
  icon:
  - mediatype: image/svg+xml
    base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA2NCA2NCI+PHJlY3Qgd2lkdGg9IjY0IiBoZWlnaHQ9IjY0IiByeD0iMTIiIGZpbGw9IiMwYjNjNDkiLz48ZyBmaWxsPSJub25lIiBzdHJva2U9IiNmZmYiIHN0cm9rZS13aWR0aD0iMy41IiBzdHJva2UtbGluZWNhcD0icm91bmQiIHN0cm9rZS1saW5lam9pbj0icm91bmQiPjxlbGxpcHNlIGN4PSIzMiIgY3k9IjEyIiByeD0iMTIiIHJ5PSI0Ii8+PHBhdGggZD0iTTIwIDEydjE0YzAgNS4zIDI0IDUuMyAyNCAwVjEyTTIwIDE5YzAgNS4zIDI0IDUuMyAyNCAwIi8+PHBhdGggc3Ryb2tlPSIjZjJiMTM0IiBkPSJNMzIgMzR2MjJNMTIgNDFjMiAxMCAxMSAxNSAyMCAxNXMxOC01IDIwLTE1TTkgNDZsMy02IDYgM001NSA0NmwtMy02LTYgMyIvPjwvZz48L3N2Zz4K
  installModes:
  - {type: OwnNamespace, supported: true}
  - {type: SingleNamespace, supported: true}
  - {type: MultiNamespace, supported: true}
  - {type: AllNamespaces, supported: true}
  install:
    strategy: deployment
  customresourcedefinitions:
    owned:
    - name: statefulclusters.holdfast.dev
      kind: StatefulCluster
      version: v1alpha1
      displayName: Stateful Cluster
      description: A database whose pods restart only when you ask.
      resources:
      - {kind: StatefulSet, version: v1, name: ""}
      - {kind: Pod, version: v1, name: ""}
      - {kind: Service, version: v1, name: ""}
      - {kind: Secret, version: v1, name: ""}
      - {kind: PersistentVolumeClaim, version: v1, name: ""}
      - {kind: PodDisruptionBudget, version: v1, name: ""}
      - {kind: NetworkPolicy, version: v1, name: ""}
      - {kind: ControllerRevision, version: v1, name: ""}
      - {kind: Event, version: v1, name: ""}
      specDescriptors:
      - path: engine
        displayName: Engine
        description: The kind of database.
      - path: image
        displayName: Image
        description: The image of the database server. Holdfast never picks a version for you.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: shards
        displayName: Shards
        description: Turns on cluster mode, with the keys spread over this many primaries.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:number"]
      - path: racks
        displayName: Racks
        description: The racks of a Cassandra or M3DB ring, each with its zone.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: replicas
        displayName: Replicas
        description: The number of pods, the primary included. With shards or racks, each has this many.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:podCount"]
      - path: storage
        displayName: Storage
        description: A volume for each member, or none.
      - path: storage.size
        displayName: Size
        description: The size of each member's volume, such as 1Gi.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: storage.storageClassName
        displayName: Storage class
        description: The class of the volumes. Without it, the default class is used.
        x-descriptors: ["urn:alm:descriptor:io.kubernetes:StorageClass"]
      - path: storage.ephemeral
        displayName: Ephemeral
        description: Keep the data in the pods alone. It ends with the last of them.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:booleanSwitch"]
      - path: resources
        displayName: Resources
        description: Those of the database container. The database's own memory limit follows from them.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:resourceRequirements"]
      - path: config
        displayName: Settings
        description: The engine's own settings. Keep secrets out of them.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: auth
        displayName: Authentication
        description: Where the clients' password comes from. By default it is generated.
      - path: auth.secretName
        displayName: Password Secret
        description: Your own Secret, with the password under the key "password".
        x-descriptors: ["urn:alm:descriptor:io.kubernetes:Secret"]
      - path: auth.usersSecretName
        displayName: Users Secret
        description: A Secret with more users, as an ACL file under the key "users.acl".
        x-descriptors: ["urn:alm:descriptor:io.kubernetes:Secret"]
      - path: auth.disabled
        displayName: No password
        description: Let clients in with no password.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:booleanSwitch"]
      - path: tls
        displayName: TLS
        description: Encrypts every connection.
      - path: tls.secretName
        displayName: Certificate Secret
        description: A Secret with the keys "tls.crt", "tls.key" and "ca.crt", as cert-manager writes it.
        x-descriptors: ["urn:alm:descriptor:io.kubernetes:Secret"]
      - path: tls.caSecretName
        displayName: CA Secret
        description: A Secret whose "ca.crt" is used in place of that one.
        x-descriptors: ["urn:alm:descriptor:io.kubernetes:Secret"]
      - path: podTemplate
        displayName: Pod template
        description: A strategic merge patch for the pods. The database container is named "db".
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: serviceTemplate
        displayName: Service template
        description: A strategic merge patch for the Services that clients use.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: replicaOf
        displayName: Replica of
        description: An outside primary that a new cluster copies and follows. Removing it makes the cluster writable.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: networkPolicy
        displayName: Network policy
        description: Who may connect to the pods.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: stopped
        displayName: Stopped
        description: Remove the pods and keep the volumes.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:booleanSwitch"]
      - path: cassandra
        displayName: Cassandra
        description: What only Cassandra has.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: cassandra.clusterName
        displayName: Cluster name
        description: The name that all datacenters of a ring share.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: cassandra.datacenter
        displayName: Datacenter
        description: The name that keyspaces use for these members.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: cassandra.additionalSeeds
        displayName: Additional seeds
        description: Hosts in the ring's other datacenters.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: m3db
        displayName: M3DB
        description: What only M3DB has.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: m3db.etcdEndpoints
        displayName: etcd endpoints
        description: The URLs of the etcd that holds the placement.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: m3db.numberOfShards
        displayName: Number of shards
        description: How many parts the series are spread over.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:number"]
      - path: m3db.namespaces
        displayName: Namespaces
        description: The namespaces to create.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: rollout
        displayName: Rollout
        description: When changes reach the pods.
      - path: rollout.operatorChanges
        displayName: Operator changes
        description: Hold what a new operator would change until you ask, or Apply it at once.
      - path: rollout.paused
        displayName: Paused
        description: Stop planned changes to pods. Failover, repair and scaling go on.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:booleanSwitch"]
      - path: rollout.soak
        displayName: Soak
        description: How long the first changed pod must stay healthy before the next is changed.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: rollout.step
        displayName: Step
        description: How much of a ring restarts at once.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:select:Pod", "urn:alm:descriptor:com.tectonic.ui:select:Rack"]
      - path: rollout.windows
        displayName: Windows
        description: The times at which planned changes to pods may begin.
      - path: rollout.progressDeadline
        displayName: Progress deadline
        description: How long a rollout may make no progress before it is stopped. The default is 10m.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      statusDescriptors:
      - path: conditions
        displayName: Conditions
        description: Ready, Available, Reconciling, Stalled and ChangesHeld.
        x-descriptors: ["urn:alm:descriptor:io.kubernetes.conditions"]
      - path: healthyMembers
        displayName: Healthy members
        description: How many members are ready.
        x-descriptors: ["urn:alm:descriptor:text"]
      - path: members
        displayName: Members
        description: Each member's role and revision, and what it waits for.
      - path: revision
        displayName: Revision
        description: What every pod should run.
        x-descriptors: ["urn:alm:descriptor:text"]
      - path: held.revision
        displayName: Held revision
        description: The value for the annotation holdfast.dev/apply-held.
        x-descriptors: ["urn:alm:descriptor:text"]
      - path: held.changes
        displayName: Held changes
        description: What this operator would change, and holds back until you ask.
      - path: held.introducedBy
        displayName: Held since version
        description: The operator version that brought the held changes.
        x-descriptors: ["urn:alm:descriptor:text"]
    - name: statefultasks.holdfast.dev
      kind: StatefulTask
      version: v1alpha1
      displayName: Stateful Task
      description: One job on a cluster, with a recorded result.
      resources:
      - {kind: Pod, version: v1, name: ""}
      - {kind: PersistentVolumeClaim, version: v1, name: ""}
      specDescriptors:
      - path: cluster
        displayName: Cluster
        description: A StatefulCluster in the same namespace.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: action
        displayName: Action
        description: What to do.
      - path: member
        displayName: Member
        description: The pod to replace, the one that a switchover makes the primary, or the only one to do maintenance on.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:text"]
      - path: args
        displayName: Options
        description: The action's own options.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:advanced"]
      - path: ignoreWindows
        displayName: Ignore windows
        description: Run outside the cluster's windows, and without waiting for a soak.
        x-descriptors: ["urn:alm:descriptor:com.tectonic.ui:booleanSwitch"]
      statusDescriptors:
      - path: conditions
        displayName: Conditions
        description: Complete and Failed.
        x-descriptors: ["urn:alm:descriptor:io.kubernetes.conditions"]
