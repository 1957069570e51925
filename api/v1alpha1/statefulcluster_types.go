package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StatefulCluster is a database whose pods restart only when you ask.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=stc
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=`.spec.engine`
// +kubebuilder:printcolumn:name="Shards",type=integer,JSONPath=`.spec.shards`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthyMembers`
// +kubebuilder:printcolumn:name="Primary",type=string,JSONPath=`.status.members[?(@.role=="Primary")].name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.held.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`,priority=1
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 52",message="metadata.name must be at most 52 characters, to fit in the labels of its pods"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="metadata.name must start with a letter and hold only lower-case letters, digits and '-', as it names a Service"
type StatefulCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec StatefulClusterSpec `json:"spec"`
	// The default keeps kstatus from calling a new cluster current.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status StatefulClusterStatus `json:"status,omitzero"`
}

// StatefulClusterList is a list of StatefulClusters.
//
// +kubebuilder:object:root=true
type StatefulClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StatefulCluster `json:"items"`
}

// StatefulClusterSpec is the database that you ask for.
//
// +kubebuilder:validation:XValidation:rule="!has(self.cassandra) || self.engine == 'Cassandra'",message="is only for the engine Cassandra",fieldPath=".cassandra"
// +kubebuilder:validation:XValidation:rule="!has(self.m3db) || self.engine == 'M3DB'",message="is only for the engine M3DB",fieldPath=".m3db"
type StatefulClusterSpec struct {
	// Engine is the kind of database.
	Engine Engine `json:"engine"`

	// Image holds the database server. The operator never picks a version for you.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Image string `json:"image"`

	// Storage is where each member keeps its data.
	Storage Storage `json:"storage"`

	// Shards turns on cluster mode, for Valkey and Redis: the keys are spread over this many primaries, each with its replicas.
	// Their number can change, but a cluster has shards from its creation or never.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Shards int32 `json:"shards,omitempty"`

	// Racks spread a Cassandra or M3DB ring over zones. They can be added and removed, but a cluster has racks from its creation or never.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Racks []Rack `json:"racks,omitempty"`

	// Replicas is the number of pods, the primary included. With shards or racks, each has this many.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Resources are those of the database container. The database's own memory limit follows from them.
	// +optional
	Resources Resources `json:"resources,omitzero"`

	// Config holds the engine's own settings, each any YAML value. Keep secrets out of it.
	// +kubebuilder:validation:MaxProperties=512
	// +optional
	Config map[string]apiextensionsv1.JSON `json:"config,omitempty"`

	// Auth says where the clients' password comes from. By default it is generated into the Secret <name>-auth.
	// +optional
	Auth Auth `json:"auth,omitzero"`

	// TLS encrypts every connection: of clients, between members, and of the operator.
	// Once the cluster has run, it can be added or removed only while the cluster is stopped.
	// +optional
	TLS *TLS `json:"tls,omitempty"`

	// ReplicaOf has a new cluster copy and follow a primary outside it. Removing it makes the cluster writable, for good.
	// +optional
	ReplicaOf *ReplicaOf `json:"replicaOf,omitempty"`

	// PodTemplate is a strategic merge patch for the pods. The database container is named "db".
	// +kubebuilder:validation:Type=object
	// +optional
	PodTemplate *apiextensionsv1.JSON `json:"podTemplate,omitempty"`

	// ServiceTemplate is a strategic merge patch for the Services that clients use.
	// +kubebuilder:validation:Type=object
	// +optional
	ServiceTemplate *apiextensionsv1.JSON `json:"serviceTemplate,omitempty"`

	// NetworkPolicy says who may connect to the pods.
	// +optional
	NetworkPolicy NetworkPolicy `json:"networkPolicy,omitzero"`

	// Stopped removes the pods and keeps the volumes.
	// +optional
	Stopped bool `json:"stopped,omitempty"`

	// Rollout says when changes reach the pods.
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`

	// Cassandra holds what only that engine has.
	// +optional
	Cassandra CassandraSpec `json:"cassandra,omitzero"`

	// M3DB holds what only that engine has.
	// +optional
	M3DB M3DBSpec `json:"m3db,omitzero"`
}

// Engine is a kind of database.
// +kubebuilder:validation:Enum=Valkey;Redis;Dragonfly;Cassandra;M3DB
type Engine string

// The engines.
const (
	Valkey    Engine = "Valkey"
	Redis     Engine = "Redis"
	Dragonfly Engine = "Dragonfly"
	Cassandra Engine = "Cassandra"
	M3DB      Engine = "M3DB"
)

// Storage is a volume for each member, or none.
// +kubebuilder:validation:XValidation:rule="has(self.size) || (has(self.ephemeral) && self.ephemeral)",message="set storage.size, or storage.ephemeral: true"
type Storage struct {
	// Size of each member's volume. It can grow, with no restart, where the storage class allows.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +optional
	Size Quantity `json:"size,omitempty"`

	// StorageClassName is the class of the volumes. Without it, the default class is used.
	// After a change, a Replace task moves each member to the new class.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	StorageClassName *string `json:"storageClassName,omitempty"`

	// Ephemeral keeps the data in the pods alone. It ends with the last of them.
	// +optional
	Ephemeral bool `json:"ephemeral,omitempty"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// Requests are what the scheduler reserves.
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Requests map[string]Quantity `json:"requests,omitempty"`

	// Limits are what the container may use.
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Limits map[string]Quantity `json:"limits,omitempty"`
}

// Auth is the source of the clients' passwords. A change inside a Secret restarts no pod.
type Auth struct {
	// SecretName names your own Secret, with the password under the key "password".
	// A second one under "previousPassword" is valid too.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	SecretName string `json:"secretName,omitempty"`

	// UsersSecretName names a Secret with more users, as an ACL file under the key "users.acl".
	// +kubebuilder:validation:MaxLength=253
	// +optional
	UsersSecretName string `json:"usersSecretName,omitempty"`

	// Disabled lets clients in with no password.
	// +optional
	Disabled bool `json:"disabled,omitempty"`
}

// TLS is the source of the servers' certificate. A change inside a Secret restarts no pod.
type TLS struct {
	// SecretName names a Secret with the keys "tls.crt", "tls.key" and "ca.crt", as cert-manager writes it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`

	// CASecretName names a Secret whose "ca.crt" is used in place of that one.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	CASecretName string `json:"caSecretName,omitempty"`
}

// NetworkPolicy limits who may connect. Members and the operator always may.
type NetworkPolicy struct {
	// ClientsFrom lists who may reach the client port, as the "from" of a NetworkPolicy does. Without it, anyone may.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Type=object
	// +listType=atomic
	// +optional
	ClientsFrom []apiextensionsv1.JSON `json:"clientsFrom,omitempty"`

	// PeersFrom lists who else may reach the ports that members use among themselves.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Type=object
	// +listType=atomic
	// +optional
	PeersFrom []apiextensionsv1.JSON `json:"peersFrom,omitempty"`

	// Disabled leaves the NetworkPolicy out.
	// +optional
	Disabled bool `json:"disabled,omitempty"`
}

// Rollout says when changes reach the pods.
type Rollout struct {
	// OperatorChanges says what to do when the operator would deploy something different for the same spec:
	// Hold it until you ask (the default), or Apply it at once.
	// +optional
	OperatorChanges OperatorChanges `json:"operatorChanges,omitempty"`

	// Paused stops planned changes to pods. Failover, repair and scaling go on.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Soak makes the first changed pod a canary, which must stay healthy this long before the next is changed.
	// +optional
	Soak Duration `json:"soak,omitempty"`

	// Step is how much of a ring restarts at once: a Pod (the default), or a Rack where replication proves that quorum survives.
	// +optional
	Step Step `json:"step,omitempty"`

	// Windows are the times at which planned changes to pods may begin. Without any, that is always.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// ProgressDeadline is how long a rollout may make no progress before it is stopped. The default is 10m.
	// +optional
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
}

// Window is a stretch of time that recurs.
type Window struct {
	// Schedule says when it opens, in the five fields of cron: "0 2 * * SAT".
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`

	// Duration is how long it stays open.
	Duration Duration `json:"duration"`

	// TimeZone is that of the schedule, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// OperatorChanges is a policy for changes that come from the operator.
// +kubebuilder:validation:Enum=Hold;Apply
type OperatorChanges string

// The policies for changes that come from the operator.
const (
	Hold  OperatorChanges = "Hold"
	Apply OperatorChanges = "Apply"
)
