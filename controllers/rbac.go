package controllers

// Everything that the operator may do. `make bundle` turns these markers into config/rbac and the
// ClusterServiceVersion's permissions. Nothing here is cluster-scoped, and no spec of ours can be written:
// a task is patched to note its result in an annotation, and its spec is immutable.

// +kubebuilder:rbac:groups=holdfast.dev,resources=statefulclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=holdfast.dev,resources=statefulclusters/status,verbs=patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=statefultasks,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=holdfast.dev,resources=statefultasks/status,verbs=patch
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;create
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Pods are created only as dry runs, to try a template before a StatefulSet gets it.
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups="",resources=pods/resize,verbs=patch

// Cassandra is run through nodetool. A WebSocket takes get, and since Kubernetes 1.35 create too.
// +kubebuilder:rbac:groups="",resources=pods/exec,verbs=get;create

// Adopting an object takes delete too, where the API server runs OwnerReferencesPermissionEnforcement.
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete

// Leader election, in the operator's own namespace. OLM grants these wherever the operator watches, hence the name.
// +kubebuilder:rbac:namespace=holdfast-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=holdfast-system,groups=coordination.k8s.io,resources=leases,resourceNames=holdfast,verbs=get;update
// +kubebuilder:rbac:namespace=holdfast-system,groups="",resources=events,verbs=create;patch
