package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// StatefulClusterStatus is what the operator last saw. Losing it restarts nothing.
type StatefulClusterStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Revision is what every pod should run.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Revision string `json:"revision,omitempty"`

	// Held is what this operator would change, and holds back until you ask.
	// +optional
	Held *Held `json:"held,omitempty"`

	// Members has an item for each member of the database.
	// +kubebuilder:validation:MaxItems=4096
	// +listType=map
	// +listMapKey=name
	// +optional
	Members []Member `json:"members,omitempty"`

	// Secrets lists the Secrets that every member has taken, each with the version that they have.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Secrets []SecretVersion `json:"secrets,omitempty"`

	// HealthyMembers counts the members that are ready.
	// +optional
	HealthyMembers int32 `json:"healthyMembers"`

	// Replicas counts the pods of the first group, for the scale subresource.
	// +optional
	Replicas int32 `json:"replicas"`

	// Selector selects those pods, for the scale subresource.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Selector string `json:"selector,omitempty"`

	// Progress is the furthest that unfinished work has come. The progress deadline counts from it.
	// +optional
	Progress *Progress `json:"progress,omitempty"`

	// Canary follows the first changed pod of a rollout that has a soak.
	// +optional
	Canary *Canary `json:"canary,omitempty"`

	// WaitingUntil is when the soak ends or the next window opens, while a planned change waits for that.
	// +optional
	WaitingUntil *metav1.Time `json:"waitingUntil,omitempty"`

	// Operator is the operator that looks after the cluster.
	// +optional
	Operator Operator `json:"operator,omitzero"`

	// Conditions are Ready, Available, Reconciling, Stalled and ChangesHeld.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Held describes changes that come from the operator and that nobody has asked for.
type Held struct {
	// Revision is the value for the annotation holdfast.dev/apply-held.
	// +kubebuilder:validation:MaxLength=63
	Revision string `json:"revision"`

	// Changes lists the differences, each as "path: old -> new".
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	// +optional
	Changes []string `json:"changes,omitempty"`

	// Since is when changes were first held.
	Since metav1.Time `json:"since"`

	// OperatorUpgrades counts the changes of operator version that have been held, the one that began it included.
	// +optional
	OperatorUpgrades int32 `json:"operatorUpgrades"`

	// IntroducedBy is the operator version that brought this held revision.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	IntroducedBy string `json:"introducedBy,omitempty"`

	// OperatorVersion is the operator version that holds it now.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	OperatorVersion string `json:"operatorVersion,omitempty"`
}

// SecretVersion is a Secret at one moment.
type SecretVersion struct {
	// Name is the Secret's.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// ResourceVersion is its metadata.resourceVersion.
	// +kubebuilder:validation:MaxLength=253
	ResourceVersion string `json:"resourceVersion"`
}

// Member is one database server.
type Member struct {
	// Name is that of its pod.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Role is what the database says that it is.
	Role Role `json:"role"`

	// Revision is what its pod runs.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Revision string `json:"revision,omitempty"`

	// Ready is true when its pod is ready and the database finds it healthy.
	Ready bool `json:"ready"`

	// WaitingFor names what keeps it from being healthy, or from taking its turn in a rollout.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	WaitingFor string `json:"waitingFor,omitempty"`
}

// Role is a member's part in the database.
// +kubebuilder:validation:Enum=Primary;Replica;Member;Unknown
type Role string

// The roles.
const (
	Primary Role = "Primary"
	Replica Role = "Replica"
	// RingMember is any member that has its place in a ring.
	RingMember Role = "Member"
	Unknown    Role = "Unknown"
)

// Progress is a high-water mark.
type Progress struct {
	// Goal identifies the work that the mark belongs to.
	// +kubebuilder:validation:MaxLength=253
	Goal string `json:"goal"`

	// Steps counts what members have finished.
	Steps int32 `json:"steps"`

	// Transfer grows as members load and copy data.
	// +optional
	Transfer int64 `json:"transfer,omitempty"`

	// Time is when the mark last rose.
	Time metav1.Time `json:"time"`
}

// Canary is how a revision's soak stands.
type Canary struct {
	// Revision is the one on trial.
	// +kubebuilder:validation:MaxLength=63
	Revision string `json:"revision"`

	// HealthySince is since when every pod that runs it has been healthy.
	// +optional
	HealthySince *metav1.Time `json:"healthySince,omitempty"`

	// Relapses counts the times that such a pod has restarted or turned unready. The third fails the rollout.
	// +optional
	Relapses int32 `json:"relapses,omitempty"`

	// Passed is true once that has lasted for the whole soak.
	// +optional
	Passed bool `json:"passed,omitempty"`
}

// Operator identifies what an operator would deploy, so that the plugin can tell whether its own rendering is the same.
type Operator struct {
	// Version is the operator's.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Version string `json:"version,omitempty"`

	// Defaults is a digest of POD_DEFAULTS, and of whether the platform assigns user ids.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Defaults string `json:"defaults,omitempty"`
}
