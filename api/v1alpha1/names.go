package v1alpha1

// Annotations by which a user asks something of a StatefulCluster. The operator never removes them.
const (
	// RestartAnnotation asks for one rolling restart whenever it takes a value not used before.
	RestartAnnotation = "holdfast.dev/restart"
	// ApplyHeldAnnotation asks for the held changes, once. Its value is status.held.revision.
	ApplyHeldAnnotation = "holdfast.dev/apply-held"
)

// Labels that the operator puts on what it makes.
const (
	// ClusterLabel names the StatefulCluster, on every object.
	ClusterLabel = "holdfast.dev/cluster"
	// GroupLabel names the StatefulSet, on pods and claims.
	GroupLabel = "holdfast.dev/group"
	// RackLabel and ZoneLabel hold the Rack of a pod, where it has one.
	RackLabel = "holdfast.dev/rack"
	ZoneLabel = "holdfast.dev/zone"
	// RevisionLabel names the revision that a pod runs.
	RevisionLabel = "holdfast.dev/revision"
	// RoleLabel holds the Role of a pod that serves.
	RoleLabel = "holdfast.dev/role"
	// LogLabel marks the ControllerRevisions that form the revision log.
	LogLabel = "holdfast.dev/log"
	// RestartingLabel marks the StatefulSets that count against MAX_CONCURRENT_ROLLOUTS.
	RestartingLabel = "holdfast.dev/restarting"
)

// Condition types of a StatefulCluster.
const (
	// ConditionReady is true when the spec is carried out and every member is healthy.
	ConditionReady = "Ready"
	// ConditionAvailable is true when clients can write.
	ConditionAvailable = "Available"
	// ConditionReconciling is true while the operator works towards the spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the operator cannot reach the spec without help.
	ConditionStalled = "Stalled"
	// ConditionChangesHeld is true when this operator would deploy something different, and holds that back.
	ConditionChangesHeld = "ChangesHeld"
)

// Condition types of a StatefulTask, which also has Reconciling and Stalled.
const (
	// ConditionComplete is true once the task has succeeded.
	ConditionComplete = "Complete"
	// ConditionFailed is true once it has failed. It is not tried again.
	ConditionFailed = "Failed"
)

// DatabaseContainer is the name under which a pod template patch finds the database.
const DatabaseContainer = "db"

// The keys of Secrets.
const (
	// PasswordKey holds a password.
	PasswordKey = "password"
	// PreviousPasswordKey holds one that stays valid while clients move.
	PreviousPasswordKey = "previousPassword"
	// UsersKey holds an ACL file.
	UsersKey = "users.acl"
	// CertificateKey holds the servers' certificate, and then any intermediate ones.
	CertificateKey = "tls.crt"
	// PrivateKeyKey holds that certificate's key.
	PrivateKeyKey = "tls.key"
	// CAKey holds the certificates that members trust.
	CAKey = "ca.crt"
)
