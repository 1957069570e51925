package plan

import "holdfast.dev/holdfast/internal/engine"

// Why a cluster is Stalled.
const (
	InvalidSpec              engine.Reason = "InvalidSpec"
	NameTaken                engine.Reason = "NameTaken"
	NewerOperatorNeeded      engine.Reason = "NewerOperatorNeeded"
	SecretMissing            engine.Reason = "SecretMissing"
	SecretInvalid            engine.Reason = "SecretInvalid"
	PodRefused               engine.Reason = "PodRefused"
	WriteRefused             engine.Reason = "WriteRefused"
	RolledBack               engine.Reason = "RolledBack"
	Halted                   engine.Reason = "Halted"
	NeedsReplace             engine.Reason = "NeedsReplace"
	MemoryTooLow             engine.Reason = "MemoryTooLow"
	ProgressDeadlineExceeded engine.Reason = "ProgressDeadlineExceeded"
)

// What a cluster is Reconciling.
const (
	Creating       engine.Reason = "Creating"
	RollingOut     engine.Reason = "RollingOut"
	Paused         engine.Reason = "Paused"
	Soaking        engine.Reason = "Soaking"
	OutsideWindow  engine.Reason = "OutsideWindow"
	Queued         engine.Reason = "Queued"
	RunningTask    engine.Reason = "RunningTask"
	Scaling        engine.Reason = "Scaling"
	Stopping       engine.Reason = "Stopping"
	GrowingVolumes engine.Reason = "GrowingVolumes"
	TakingSecrets  engine.Reason = "TakingSecrets"
	Repairing      engine.Reason = "Repairing"
	Retrying       engine.Reason = "Retrying"
)

// What a member can be waiting for, besides what its topology names.
const (
	WaitPod           engine.Reason = "Pod"
	WaitReadiness     engine.Reason = "Readiness"
	WaitResume        engine.Reason = "Resume"
	WaitSoak          engine.Reason = "Soak"
	WaitWindow        engine.Reason = "Window"
	WaitSlot          engine.Reason = "Slot"
	WaitResize        engine.Reason = "Resize"
	WaitSettings      engine.Reason = "Settings"
	WaitMemory        engine.Reason = "Memory"
	WaitRetry         engine.Reason = "NewRequestOrEdit"
	WaitSecret        engine.Reason = "Secret"
	WaitRefill        engine.Reason = "Refill"
	WaitTemplate      engine.Reason = "Template"
	WaitScaleIn       engine.Reason = "ScaleIn"
	WaitTurn          engine.Reason = "Turn"
	WaitReplicas      engine.Reason = "ReplicasFirst"
	WaitOthersHealthy engine.Reason = "OthersHealthy"
	WaitRoles         engine.Reason = "RolesSettled"
	WaitHandover      engine.Reason = "Handover"
	WaitBudget        engine.Reason = "DisruptionBudget"
)

// Where a task stands. It can also fail as InvalidSpec, Stopped or ProgressDeadlineExceeded.
const (
	Pending         engine.Reason = "Pending"
	Running         engine.Reason = "Running"
	Succeeded       engine.Reason = "Succeeded"
	AlreadyRun      engine.Reason = "AlreadyRun"
	ClusterNotFound engine.Reason = "ClusterNotFound"
	JobFailed       engine.Reason = "JobFailed"
	NoReplica       engine.Reason = "NoReplica"
	NotHeld         engine.Reason = "NotHeld"
	RolloutFailed   engine.Reason = "RolloutFailed"
)

// Reasons of events, and of conditions at rest.
const (
	Restarting       engine.Reason = "Restarting"
	ChangedInPlace   engine.Reason = "ChangedInPlace"
	Refilling        engine.Reason = "Refilling"
	Rebuilt          engine.Reason = "Rebuilt"
	ChangesHeld      engine.Reason = "ChangesHeld"
	ChangesStillHeld engine.Reason = "ChangesStillHeld"
	RequestIgnored   engine.Reason = "RequestIgnored"
	Healthy          engine.Reason = "Healthy"
	Stopped          engine.Reason = "Stopped"
	Writable         engine.Reason = "Writable"
	NothingHeld      engine.Reason = "NothingHeld"
)
