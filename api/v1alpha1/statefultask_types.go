package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// StatefulTask is one job on a StatefulCluster, with a recorded result. Tasks on one cluster run in the order
// in which they were created, and a name runs once.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=stt
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name="Member",type=string,JSONPath=`.spec.member`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].reason`
// +kubebuilder:printcolumn:name="Done",type=string,JSONPath=`.status.maintenance.progress`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].message`,priority=1
type StatefulTask struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a task cannot be changed; delete it, and create one with a new name"
	Spec StatefulTaskSpec `json:"spec"`
	// The default keeps kstatus from calling a new task current.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status StatefulTaskStatus `json:"status,omitzero"`
}

// StatefulTaskList is a list of StatefulTasks.
//
// +kubebuilder:object:root=true
type StatefulTaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []StatefulTask `json:"items"`
}

// StatefulTaskSpec is the job that you ask for.
type StatefulTaskSpec struct {
	// Cluster names a StatefulCluster in the task's namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Cluster string `json:"cluster"`

	// Action is what to do.
	Action Action `json:"action"`

	// Member names a pod: the one to replace, the one that a switchover makes the primary,
	// or the only one to do maintenance on.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Member string `json:"member,omitempty"`

	// Args are the action's own options: "revision" for ApplyHeld, "discardData" for Replace,
	// and for maintenance those that the engine names, such as "keyspace".
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Args map[string]Arg `json:"args,omitempty"`

	// IgnoreWindows lets the task run outside the cluster's rollout.windows, and without waiting for rollout.soak.
	// +optional
	IgnoreWindows bool `json:"ignoreWindows,omitempty"`
}

// Action is a kind of task.
// +kubebuilder:validation:Enum=Restart;ApplyHeld;Switchover;Replace;Cleanup;Repair;Compact;Flush;UpgradeSSTables;Rebuild;Snapshot
type Action string

// The actions that every engine is asked for in the same way.
const (
	// Restart is one rolling restart, which takes held changes along.
	Restart Action = "Restart"
	// ApplyHeld applies the held changes.
	ApplyHeld Action = "ApplyHeld"
	// Switchover hands the primary's role to a replica.
	Switchover Action = "Switchover"
	// Replace gives a member a new pod and a new volume, which it fills from the others.
	Replace Action = "Replace"
)

// The actions of maintenance. They go member by member and restart nothing. Each engine says which it has.
const (
	// Cleanup drops the data that a member no longer owns.
	Cleanup Action = "Cleanup"
	// Repair brings the copies of the data into agreement.
	Repair Action = "Repair"
	// Compact merges a member's data files.
	Compact Action = "Compact"
	// Flush writes what a member holds in memory to its data files.
	Flush Action = "Flush"
	// UpgradeSSTables rewrites data files in the format of the running version.
	UpgradeSSTables Action = "UpgradeSSTables"
	// Rebuild copies a member's share of the data from another datacenter.
	Rebuild Action = "Rebuild"
	// Snapshot keeps a member's data files, as they are now, on its own volume.
	Snapshot Action = "Snapshot"
)

// The names of args.
const (
	// RevisionArg has ApplyHeld fail unless this is the held revision.
	RevisionArg = "revision"
	// DiscardDataArg lets Replace delete a volume though no other member is known to hold its data. Its value is the UID
	// of that claim, or of the pod where there is none, so that a task which is applied again discards nothing else.
	DiscardDataArg = "discardData"
)

// StatefulTaskStatus is how far a task has come.
type StatefulTaskStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Position orders tasks that were created in the same second. It is the resourceVersion at which the task was first seen.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Position string `json:"position,omitempty"`

	// StartTime is when the task's turn came.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// CompletionTime is when it succeeded or failed.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// Maintenance is how far a task that goes member by member has come.
	// +optional
	Maintenance *MaintenanceStatus `json:"maintenance,omitempty"`

	// Conditions are Complete and Failed, and Reconciling and Stalled for kstatus.
	// The reason and message of Complete always tell where the task stands.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MaintenanceStatus is the record from which a task goes on after an operator's restart.
type MaintenanceStatus struct {
	// Progress counts the members that are done, as in "2/6".
	// +kubebuilder:validation:MaxLength=16
	// +optional
	Progress string `json:"progress,omitempty"`

	// Done names those members.
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=atomic
	// +optional
	Done []string `json:"done,omitempty"`

	// Member is the one whose turn it is.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Member string `json:"member,omitempty"`

	// Attempts counts the server processes of that member which have been given the job. A restart starts it over.
	// +optional
	Attempts int32 `json:"attempts,omitempty"`

	// Process identifies the last of them.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Process string `json:"process,omitempty"`

	// Since is when that attempt began. It is absent while the task waits for the cluster.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
}
