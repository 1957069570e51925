apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    alm-examples: |-
      [
        {
          "apiVersion": "holdfast.dev/v1alpha1",
          "kind": "StatefulCluster",
          "metadata": {
            "name": "cache"
          },
          "spec": {
            "config": {
              "maxmemory-policy": "allkeys-lru"
            },
            "engine": "Redis",
            "image": "docker.io/library/redis:8.8",
            "replicas": 2,
            "resources": {
              "limits": {
                "memory": "256Mi"
              }
            },
            "storage": {
              "ephemeral": true
            }
          }
        },
        {
          "apiVersion": "holdfast.dev/v1alpha1",
          "kind": "StatefulCluster",
          "metadata": {
            "name": "feeds"
          },
          "spec": {
            "config": {
              "snapshot_cron": "* * * * *"
            },
            "engine": "Dragonfly",
            "image": "docker.dragonflydb.io/dragonflydb/dragonfly:v1.40.1",
            "replicas": 2,
            "resources": {
              "limits": {
                "memory": "512Mi"
              }
            },
            "storage": {
              "size": "1Gi"
            }
          }
        },
        {
          "apiVersion": "holdfast.dev/v1alpha1",
          "kind": "StatefulCluster",
          "metadata": {
            "name": "sessions"
          },
          "spec": {
            "engine": "Valkey",
            "image": "docker.io/valkey/valkey:9.1",
            "replicas": 2,
            "resources": {
              "limits": {
                "memory": "256Mi"
              }
            },
            "shards": 3,
            "storage": {
              "size": "1Gi"
            }
          }
        },
        {
          "apiVersion": "holdfast.dev/v1alpha1",
          "kind": "StatefulCluster",
          "metadata": {
            "name": "store"
          },
          "spec": {
            "engine": "Valkey",
            "image": "docker.io/valkey/valkey:9.1",
            "replicas": 3,
            "resources": {
              "limits": {
                "memory": "256Mi"
              }
            },
            "storage": {
              "size": "1Gi"
            }
          }
        },
        {
          "apiVersion": "holdfast.dev/v1alpha1",
          "kind": "StatefulTask",
          "metadata": {
            "name": "store-switchover"
          },
          "spec": {
            "action": "Switchover",
            "cluster": "store"
          }
        }
      ]
    capabilities: Seamless Upgrades
    categories: Database
    containerImage: localhost:5000/holdfast:v0.1.0
    createdAt: "2027-01-04T00:00:00Z"
    description: Runs Valkey, Redis and Dragonfly. No pod restarts unless you ask,
      and a restart that you ask for loses nothing.
    features.operators.openshift.io/disconnected: "true"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
    operatorframework.io/suggested-namespace: holdfast-system
    operators.operatorframework.io/builder: operator-sdk-unknown
    operators.operatorframework.io/project_layout: go.kubebuilder.io/v4
    support: Community
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  name: holdfast.v0.1.0
spec:
  apiservicedefinitions: {}
  customresourcedefinitions:
    owned:
    - description: A database whose pods restart only when you ask.
      displayName: Stateful Cluster
      kind: StatefulCluster
      name: statefulclusters.holdfast.dev
      resources:
      - kind: StatefulSet
        name: ""
        version: v1
      - kind: Pod
        name: ""
        version: v1
      - kind: Service
        name: ""
        version: v1
      - kind: Secret
        name: ""
        version: v1
      - kind: PersistentVolumeClaim
        name: ""
        version: v1
      - kind: PodDisruptionBudget
        name: ""
        version: v1
      - kind: NetworkPolicy
        name: ""
        version: v1
      - kind: ControllerRevision
        name: ""
        version: v1
      - kind: Event
        name: ""
        version: v1
      specDescriptors:
      - description: The kind of database.
        displayName: Engine
        path: engine
      - description: The image of the database server. Holdfast never picks a version
          for you.
        displayName: Image
        path: image
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: Turns on cluster mode, with the keys spread over this many primaries.
        displayName: Shards
        path: shards
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:number
      - description: The racks of a Cassandra or M3DB ring, each with its zone.
        displayName: Racks
        path: racks
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The number of pods, the primary included. With shards or racks,
          each has this many.
        displayName: Replicas
        path: replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:podCount
      - description: A volume for each member, or none.
        displayName: Storage
        path: storage
      - description: The size of each member's volume, such as 1Gi.
        displayName: Size
        path: storage.size
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: The class of the volumes. Without it, the default class is used.
        displayName: Storage class
        path: storage.storageClassName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:StorageClass
      - description: Keep the data in the pods alone. It ends with the last of them.
        displayName: Ephemeral
        path: storage.ephemeral
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: Those of the database container. The database's own memory limit
          follows from them.
        displayName: Resources
        path: resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: The engine's own settings. Keep secrets out of them.
        displayName: Settings
        path: config
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Where the clients' password comes from. By default it is generated.
        displayName: Authentication
        path: auth
      - description: Your own Secret, with the password under the key "password".
        displayName: Password Secret
        path: auth.secretName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Secret
      - description: A Secret with more users, as an ACL file under the key "users.acl".
        displayName: Users Secret
        path: auth.usersSecretName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Secret
      - description: Let clients in with no password.
        displayName: No password
        path: auth.disabled
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: Encrypts every connection.
        displayName: TLS
        path: tls
      - description: A Secret with the keys "tls.crt", "tls.key" and "ca.crt", as
          cert-manager writes it.
        displayName: Certificate Secret
        path: tls.secretName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Secret
      - description: A Secret whose "ca.crt" is used in place of that one.
        displayName: CA Secret
        path: tls.caSecretName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Secret
      - description: A strategic merge patch for the pods. The database container
          is named "db".
        displayName: Pod template
        path: podTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: A strategic merge patch for the Services that clients use.
        displayName: Service template
        path: serviceTemplate
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: An outside primary that a new cluster copies and follows. Removing
          it makes the cluster writable.
        displayName: Replica of
        path: replicaOf
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Who may connect to the pods.
        displayName: Network policy
        path: networkPolicy
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Remove the pods and keep the volumes.
        displayName: Stopped
        path: stopped
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: What only Cassandra has.
        displayName: Cassandra
        path: cassandra
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The name that all datacenters of a ring share.
        displayName: Cluster name
        path: cassandra.clusterName
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: The name that keyspaces use for these members.
        displayName: Datacenter
        path: cassandra.datacenter
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: Hosts in the ring's other datacenters.
        displayName: Additional seeds
        path: cassandra.additionalSeeds
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: What only M3DB has.
        displayName: M3DB
        path: m3db
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: The URLs of the etcd that holds the placement.
        displayName: etcd endpoints
        path: m3db.etcdEndpoints
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: How many parts the series are spread over.
        displayName: Number of shards
        path: m3db.numberOfShards
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:number
      - description: The namespaces to create.
        displayName: Namespaces
        path: m3db.namespaces
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: When changes reach the pods.
        displayName: Rollout
        path: rollout
      - description: Hold what a new operator would change until you ask, or Apply
          it at once.
        displayName: Operator changes
        path: rollout.operatorChanges
      - description: Stop planned changes to pods. Failover, repair and scaling go
          on.
        displayName: Paused
        path: rollout.paused
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: How long the first changed pod must stay healthy before the next
          is changed.
        displayName: Soak
        path: rollout.soak
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: How much of a ring restarts at once.
        displayName: Step
        path: rollout.step
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:select:Pod
        - urn:alm:descriptor:com.tectonic.ui:select:Rack
      - description: The times at which planned changes to pods may begin.
        displayName: Windows
        path: rollout.windows
      - description: How long a rollout may make no progress before it is stopped.
          The default is 10m.
        displayName: Progress deadline
        path: rollout.progressDeadline
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      statusDescriptors:
      - description: Ready, Available, Reconciling, Stalled and ChangesHeld.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: How many members are ready.
        displayName: Healthy members
        path: healthyMembers
        x-descriptors:
        - urn:alm:descriptor:text
      - description: Each member's role and revision, and what it waits for.
        displayName: Members
        path: members
      - description: What every pod should run.
        displayName: Revision
        path: revision
        x-descriptors:
        - urn:alm:descriptor:text
      - description: The value for the annotation holdfast.dev/apply-held.
        displayName: Held revision
        path: held.revision
        x-descriptors:
        - urn:alm:descriptor:text
      - description: What this operator would change, and holds back until you ask.
        displayName: Held changes
        path: held.changes
      - description: The operator version that brought the held changes.
        displayName: Held since version
        path: held.introducedBy
        x-descriptors:
        - urn:alm:descriptor:text
      version: v1alpha1
    - description: One job on a cluster, with a recorded result.
      displayName: Stateful Task
      kind: StatefulTask
      name: statefultasks.holdfast.dev
      resources:
      - kind: Pod
        name: ""
        version: v1
      - kind: PersistentVolumeClaim
        name: ""
        version: v1
      specDescriptors:
      - description: A StatefulCluster in the same namespace.
        displayName: Cluster
        path: cluster
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: What to do.
        displayName: Action
        path: action
      - description: The pod to replace, the one that a switchover makes the primary,
          or the only one to do maintenance on.
        displayName: Member
        path: member
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:text
      - description: The action's own options.
        displayName: Options
        path: args
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Run outside the cluster's windows, and without waiting for a
          soak.
        displayName: Ignore windows
        path: ignoreWindows
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      statusDescriptors:
      - description: Complete and Failed.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      version: v1alpha1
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
  displayName: Holdfast
  icon:
  - base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCA2NCA2NCI+PHJlY3Qgd2lkdGg9IjY0IiBoZWlnaHQ9IjY0IiByeD0iMTIiIGZpbGw9IiMwYjNjNDkiLz48ZyBmaWxsPSJub25lIiBzdHJva2U9IiNmZmYiIHN0cm9rZS13aWR0aD0iMy41IiBzdHJva2UtbGluZWNhcD0icm91bmQiIHN0cm9rZS1saW5lam9pbj0icm91bmQiPjxlbGxpcHNlIGN4PSIzMiIgY3k9IjEyIiByeD0iMTIiIHJ5PSI0Ii8+PHBhdGggZD0iTTIwIDEydjE0YzAgNS4zIDI0IDUuMyAyNCAwVjEyTTIwIDE5YzAgNS4zIDI0IDUuMyAyNCAwIi8+PHBhdGggc3Ryb2tlPSIjZjJiMTM0IiBkPSJNMzIgMzR2MjJNMTIgNDFjMiAxMCAxMSAxNSAyMCAxNXMxOC01IDIwLTE1TTkgNDZsMy02IDYgM001NSA0NmwtMy02LTYgMyIvPjwvZz48L3N2Zz4K
    mediatype: image/svg+xml
  install:
    spec:
      deployments:
      - label:
          app.kubernetes.io/component: operator
          app.kubernetes.io/name: holdfast
        name: holdfast-operator
        spec:
          replicas: 2
          selector:
            matchLabels:
              app.kubernetes.io/component: operator
              app.kubernetes.io/name: holdfast
          strategy: {}
          template:
            metadata:
              labels:
                app.kubernetes.io/component: operator
                app.kubernetes.io/name: holdfast
            spec:
              containers:
              - env:
                - name: WATCH_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['olm.targetNamespaces']
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                image: localhost:5000/holdfast:v0.1.0
                livenessProbe:
                  httpGet:
                    path: /healthz
                    port: health
                  periodSeconds: 20
                  timeoutSeconds: 5
                name: manager
                ports:
                - containerPort: 8080
                  name: metrics
                - containerPort: 8081
                  name: health
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: health
                  periodSeconds: 2
                  timeoutSeconds: 2
                resources:
                  requests:
                    cpu: 50m
                    memory: 128Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                terminationMessagePolicy: FallbackToLogsOnError
              nodeSelector:
                kubernetes.io/os: linux
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: holdfast-operator
              topologySpreadConstraints:
              - labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: operator
                    app.kubernetes.io/name: holdfast
                matchLabelKeys:
                - pod-template-hash
                maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
      permissions:
      - rules:
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - create
          - patch
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - holdfast
          resources:
          - leases
          verbs:
          - get
          - update
        - apiGroups:
          - ""
          resources:
          - persistentvolumeclaims
          verbs:
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods
          - services
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods/eviction
          verbs:
          - create
        - apiGroups:
          - ""
          resources:
          - pods/exec
          - secrets
          verbs:
          - create
          - get
        - apiGroups:
          - ""
          resources:
          - pods/resize
          verbs:
          - patch
        - apiGroups:
          - apps
          resources:
          - controllerrevisions
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - apps
          resources:
          - statefulsets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - update
          - watch
        - apiGroups:
          - events.k8s.io
          resources:
          - events
          verbs:
          - create
          - patch
        - apiGroups:
          - holdfast.dev
          resources:
          - statefulclusters
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - holdfast.dev
          resources:
          - statefulclusters/status
          - statefultasks/status
          verbs:
          - patch
        - apiGroups:
          - holdfast.dev
          resources:
          - statefultasks
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - networking.k8s.io
          resources:
          - networkpolicies
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - policy
          resources:
          - poddisruptionbudgets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        serviceAccountName: holdfast-operator
    strategy: deployment
  installModes:
  - supported: true
    type: OwnNamespace
  - supported: true
    type: SingleNamespace
  - supported: true
    type: MultiNamespace
  - supported: true
    type: AllNamespaces
  keywords:
  - database
  - valkey
  - redis
  - dragonfly
  - cache
  - failover
  - rolling restart
  maturity: alpha
  minKubeVersion: 1.31.0
  provider:
    name: Holdfast
  relatedImages:
  - image: localhost:5000/holdfast:v0.1.0
    name: manager
  version: 0.1.0
