package controllers

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// memory is what one pass over a cluster saves the next from working out again. Nothing depends on it lasting.
type memory struct {
	cluster types.UID

	// entries are the log's, decoded, by the UID of their objects.
	entries map[types.UID]*decoded
	// decision is what revision.Decide made of decided.
	decision revision.Decision
	decided  decisionKey
	// unknownFields is what the last read past the cache found in the spec.
	unknownFields string
	// overwritten is the version of the cluster that the last status replaced. The cache may still show it.
	overwritten string

	secrets  map[string]secret
	keyrings map[engine.Secrets]keyring
	// originPassword is the last that could be read. A slow API server should not end a copy.
	originPassword engine.Password
	// published holds, for each object around the pods, the state in which it was found to be right.
	published map[string]publication

	setback        *plan.Problem
	rebuffs        map[types.UID]plan.Rebuff
	handoverFailed time.Time
}

type decisionKey struct {
	generation int64
	log        revision.Log
	requests   revision.Requests
}

func (k decisionKey) equal(other decisionKey) bool {
	return k.generation == other.generation && k.requests == other.requests && slices.Equal(k.log, other.log)
}

// memoryOf needs no lock on what it returns, as no two passes over one cluster overlap.
func (r *Reconciler) memoryOf(cluster *v1alpha1.StatefulCluster) *memory {
	key := client.ObjectKeyFromObject(cluster)
	stored, _ := r.memories.Load(key)
	if m, found := stored.(*memory); found && m.cluster == cluster.UID {
		return m
	}
	m := newMemory(cluster.UID)
	r.memories.Store(key, m)
	return m
}

func newMemory(cluster types.UID) *memory {
	return &memory{cluster: cluster, secrets: map[string]secret{}, keyrings: map[engine.Secrets]keyring{}, published: map[string]publication{}}
}
