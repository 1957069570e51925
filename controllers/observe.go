package controllers

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/json"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// source is where a pass reads from.
type source int

const (
	fromCache source = iota
	fromAPI
)

// objects are a cluster's objects as a pass read them. Acting on one brings it up to date.
type objects struct {
	cluster *v1alpha1.StatefulCluster
	sets    map[string]*appsv1.StatefulSet
	seats   map[engine.ID]*seat
	// entries are those of the log, by sequence number.
	entries map[int64]*appsv1.ControllerRevision
	// appended is the one that this pass has added, if any.
	appended *appsv1.ControllerRevision
	// doomed are entries of a deleted cluster of the same name, which the garbage collector is removing.
	doomed       []*appsv1.ControllerRevision
	surroundings []surrounding
	// tasks are those whose status has no result.
	tasks []*v1alpha1.StatefulTask
}

// observe takes a snapshot of a cluster and plans from it. Its error is NotFound for a cluster that is gone or going.
func (r *Reconciler) observe(ctx context.Context, key client.ObjectKey, from source) (*pass, error) {
	p := &pass{Reconciler: r, source: from}
	if err := p.readCluster(ctx, key); err != nil {
		return nil, err
	}
	// The log is read after the StatefulSets, so that it is never the older and no template goes back.
	for _, read := range []func(context.Context) error{p.readGroups, p.readLog, p.readSurroundings, p.readNewNames, p.readTasks} {
		if err := read(ctx); err != nil {
			return nil, fmt.Errorf("observe: %w", err)
		}
	}
	if from == fromCache && p.unrecorded() {
		p.unsure = true
		return p, nil
	}
	p.conclude(ctx)
	return p, nil
}

// unrecorded reports whether a first entry of the log may be due. That goes by what pods carry, which the cache drops.
func (p *pass) unrecorded() bool {
	return len(p.snapshot.Log) == 0 && (len(p.snapshot.Groups) > 0 || p.cluster.Status.ObservedGeneration != p.cluster.Generation)
}

// founded reports whether the pass has begun the log of a cluster that has no StatefulSet, pod or claim.
func (p *pass) founded() bool {
	return p.appended != nil && len(p.snapshot.Log) == 0 && len(p.snapshot.Groups) == 0
}

// furnish plans the objects of a cluster just founded. There is nothing to disrupt, so it does not look for those again.
func (p *pass) furnish(ctx context.Context) error {
	p.takeLog(*p.appended)
	if err := p.readSurroundings(ctx); err != nil {
		return fmt.Errorf("observe: %w", err)
	}
	p.conclude(ctx)
	return nil
}

// conclude asks the freeze and the servers about the objects that have been read, and plans.
func (p *pass) conclude(ctx context.Context) {
	p.decide()
	p.askWithSecrets(ctx)

	s := &p.snapshot
	s.Operator = plan.Operator{Operator: p.identity(), Since: p.since()}
	s.Now, s.Setback, s.Rebuffs, s.HandoverFailed = time.Now(), p.memory.setback, p.memory.rebuffs, p.memory.handoverFailed
	if p.makePlan(); p.askAdmission(ctx) {
		p.makePlan()
	}
}

func (p *pass) readCluster(ctx context.Context, key client.ObjectKey) error {
	p.cluster = &v1alpha1.StatefulCluster{}
	if p.source == fromCache {
		if err := p.Client.Get(ctx, key, p.cluster); err != nil {
			return err
		}
		if p.memory = p.memoryOf(p.cluster); p.memory.decided.generation != p.cluster.Generation {
			p.memory.unknownFields = "" // the edit may have removed them, which only a read past the cache can tell
		}
	} else if err := p.readClusterStrictly(ctx, key); err != nil {
		return err
	}
	if p.cluster.DeletionTimestamp != nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return nil
}

// readClusterStrictly notices fields that a newer CRD admits, which a typed read would silently drop.
func (p *pass) readClusterStrictly(ctx context.Context, key client.ObjectKey) error {
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(v1alpha1.StatefulClusterKind)
	if err := p.APIReader.Get(ctx, key, raw); err != nil {
		return err
	}
	// By way of JSON, since the unstructured converter refuses a number for a Quantity.
	data, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	strict, err := json.UnmarshalStrict(data, p.cluster, json.DisallowUnknownFields)
	if err != nil {
		return err
	}
	var unknown []string
	for _, err := range strict {
		if strings.Contains(err.Error(), `"spec.`) {
			unknown = append(unknown, err.Error())
		}
	}
	p.memory = p.memoryOf(p.cluster)
	p.memory.unknownFields = strings.Join(unknown, ", ")
	return nil
}

func (p *pass) reader() client.Reader {
	if p.source == fromCache {
		return p.Client
	}
	return p.APIReader
}

// get reads one of the cluster's objects, and reports whether it exists and is the cluster's to manage.
func (p *pass) get(ctx context.Context, name string, into client.Object) (bool, error) {
	if err := p.reader().Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: name}, into); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if !p.mayManage(into) {
		p.snapshot.Taken = describe(into)
		return false, nil
	}
	return true, nil
}

// list reads the objects that have the cluster's label, and one more.
func (p *pass) list(ctx context.Context, into client.ObjectList, label string) error {
	var selector client.ListOption = client.MatchingLabels{v1alpha1.ClusterLabel: p.cluster.Name}
	if p.source == fromCache {
		selector = client.MatchingFields{byCluster: p.cluster.Name}
	}
	return p.reader().List(ctx, into, client.InNamespace(p.cluster.Namespace), selector, client.HasLabels{label})
}

// problem describes an error from the API server.
func problem(err error) *plan.Problem {
	return &plan.Problem{
		Message: err.Error(),
		Lasting: apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err),
	}
}
