package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// Snapshot is all that is known of a cluster at one moment.
type Snapshot struct {
	Now      time.Time
	Operator Operator
	Topology engine.Topology
	Tuning   engine.Tuning
	Fleet    Fleet
	// Maintenance is what the engine can do besides the tasks that every engine has.
	Maintenance engine.Maintenance

	Cluster *v1alpha1.StatefulCluster
	// AskedTopology is that of the engine which the cluster's spec names. The log's may be another.
	AskedTopology engine.Topology
	// UnknownFields names what the spec holds that only a newer operator knows.
	UnknownFields string
	Log           revision.Log
	// Decision is what revision.Decide makes of Freeze.
	Freeze   revision.Input
	Decision revision.Decision
	// Tasks are the cluster's unfinished tasks, in any order.
	Tasks []*v1alpha1.StatefulTask

	// Groups are those that have a StatefulSet, a pod or a claim.
	Groups []Group
	// Routed is the member that the write Service leads to.
	Routed engine.ID
	// Origin is nil unless the head of the log names one. Imports is true where the engine can follow one.
	Origin  *engine.Origin
	Imports bool
	// Unpublished is true where a Service, the budget or the policy is not as the head of the log has it.
	Unpublished bool
	// Ownerless is true where entries of the log have lost their owner, as in a restore.
	Ownerless bool
	// Taken names an object that is somebody else's, and has a name that this cluster needs.
	Taken string
	// Secrets tells, by name, of each Secret that is needed and cannot be had.
	Secrets map[string]Problem
	// Keyrings are those of the head, the next entry and every pod.
	Keyrings map[engine.Secrets]Keyring

	// Refusal is why the API server would not admit a pod of the head's revision.
	Refusal *Problem
	// Setback is why the last action failed.
	Setback *Problem
	// Rebuffs holds, by pod, the last change in place that was turned down.
	Rebuffs map[types.UID]Rebuff
	// HandoverFailed is when a handover last failed.
	HandoverFailed time.Time
}

// Group is one StatefulSet and its members.
type Group struct {
	Name string
	// Set is nil where the StatefulSet does not exist.
	Set *Set
	// Members is indexed by ordinal, up to the highest that has a pod or a claim.
	Members []Member
}

// Operator is the running operator.
type Operator struct {
	v1alpha1.Operator
	// Since is when it began to reconcile.
	Since time.Time
}

// Problem is an answer from outside that stands in the way.
type Problem struct {
	Message string
	// Lasting is true where asking again will not help.
	Lasting bool
	// Absent is true where the problem is that the object does not exist.
	Absent bool
}

// Rebuff is a server's or the API server's no to changing a pod in place.
type Rebuff struct {
	// Rollout is the revision.Entry.Started of the target that was turned down.
	Rollout int64
	Time    time.Time
	Message string
	// Final is true where a new pod would fare no better.
	Final bool
}

// Shape is all of a StatefulSet that the plan decides.
type Shape struct {
	Revision revision.ID
	Replicas int
	// Rack is the zero value in a cluster that has no racks.
	Rack v1alpha1.Rack
	// Lone is true where its pod may start serving unasked.
	Lone    bool
	Storage Storage
	// Restarting is true where the cluster has one of the fleet's slots.
	Restarting bool
}

// Storage is a StatefulSet's claim template. The zero value is none.
type Storage struct {
	Bytes int64
	// Class is DefaultClass, or a name.
	Class string
}

// DefaultClass stands for a storage class that is not named. The empty name means no class at all.
const DefaultClass = "(default)"

// Set is a StatefulSet.
type Set struct {
	// Shape is what the operator last wrote.
	Shape
	// Edited is true where somebody else has changed it since.
	Edited bool
	// Observed is true once its controller has seen its latest generation.
	Observed bool
	Deleting bool
	// Trouble is why it cannot create a pod that is missing.
	Trouble string
}

// Member is one ordinal of the StatefulSet. Its pod and claim are nil where they do not exist.
type Member struct {
	ID     engine.ID
	Pod    *Pod
	Claim  *Claim
	Record engine.Record
	Server engine.Server
}

// Marks are what the operator keeps up to date on a pod.
type Marks struct {
	Revision revision.ID
	// Sized is the revision whose resources the pod has been given. It is empty but in a change in place.
	Sized revision.ID
	// Role is empty for a pod that should get no traffic.
	Role v1alpha1.Role
	Lone bool
	// Owned is true where the cluster is a second owner, so that deleting the StatefulSet does not delete the pod.
	Owned bool
	// Certificate is the last that its server proved to hold. It lets an operator that starts beside a broken Secret in.
	Certificate engine.Fingerprint
	// Nudge is changed so that the kubelet brings the pod its Secrets at once, and not within a minute or so.
	Nudge string
}

// Pod is a member's pod.
type Pod struct {
	Marks
	UID         types.UID
	Created     time.Time
	Node        string
	Ready       bool
	Terminating bool
	// Shunned is true where the database's container is ready and the pod is not.
	Shunned bool
	// Started is true once the database's container has run, however briefly.
	Started bool
	// RunningSince is zero unless that container runs now.
	RunningSince time.Time
	// Stuck is true while that container cannot start, or keeps crashing.
	Stuck bool
	// Trouble is what Kubernetes or the server says is wrong.
	Trouble string
	// Resources are those in the spec of that container.
	Resources corev1.ResourceRequirements
	Resize    Resize
}

// Resize is how the kubelet stands with the resources in a pod's spec.
type Resize struct {
	// Unfinished is true until the container really has them.
	Unfinished bool
	// NoRoom is true where the node cannot give them, now or ever.
	NoRoom bool
	// FailingSince is zero unless the kubelet has tried and failed.
	FailingSince time.Time
	Trouble      string
}

// Claim is a member's PersistentVolumeClaim.
type Claim struct {
	UID types.UID
	// Storage is what it asks for.
	Storage
	// Capacity is 0 until it is bound.
	Capacity int64
	// Blank is true where it leads to no data: it is not bound, and names no volume or source.
	Blank    bool
	Deleting bool
	// OpenedBy is the last image that is known to have run on it.
	OpenedBy string
	Trouble  string
}
