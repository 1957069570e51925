package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// outcome is how acting on a plan went.
type outcome int

const (
	idle outcome = iota
	acted
	// moved means that the snapshot is known to be out of date: the log has a new entry, a change in place was
	// turned down, or a write failed once, as it does when it loses a race.
	moved
	// setBack means that a write has failed in two passes running.
	setBack
)

// act carries out the plan's actions. One that fails does not stop the others.
func (p *pass) act(ctx context.Context) outcome {
	result, failedBefore := idle, p.memory.setback != nil
	p.memory.setback = nil
	for _, action := range p.plan.Actions {
		switch err := p.run(ctx, action); {
		case errors.Is(err, errRebuffed):
			result = moved
		case err != nil:
			p.memory.setback = problem(err)
		case plan.Has[plan.Append](action):
			result = moved
		default:
			result = max(result, acted)
		}
	}
	switch {
	case result == moved, p.memory.setback == nil:
		return result
	case failedBefore:
		return setBack
	default:
		return moved
	}
}

func (p *pass) run(ctx context.Context, action engine.Action) error {
	log := logf.FromContext(ctx)
	for _, op := range action.Ops {
		if err := p.doAndCount(ctx, action.Reason, op); err != nil {
			if plan.Has[engine.Handover](action) {
				p.memory.handoverFailed = time.Now()
			}
			log.Info("Failed", "op", op.String(), "error", err.Error())
			return fmt.Errorf("%s: %w", op, err)
		}
		log.Info("Done", "op", op.String())
	}
	if action.Reason != "" {
		p.tell(plan.Event{Reason: action.Reason, Message: action.Message})
	}
	return nil
}

func (p *pass) do(ctx context.Context, op engine.Op) error {
	seat := p.seatOf
	switch op := op.(type) {
	case plan.Append:
		return p.appendEntry(ctx, op.Entry)
	case plan.Trim:
		return p.remove(ctx, p.entries[op.Sequence])
	case plan.AdoptLog:
		return p.adoptLog(ctx)
	case plan.Generate:
		return p.generateSecret(ctx, op.Secret)
	case plan.Publish:
		return p.publish(ctx)
	case plan.ApplySet:
		return p.applySet(ctx, op.Group, op.Shape)
	case plan.OrphanSet:
		return p.Client.Delete(ctx, p.sets[op.Group], unchanged(p.sets[op.Group]), client.PropagationPolicy(metav1.DeletePropagationOrphan))
	case plan.Mark:
		return p.mark(ctx, op)
	case plan.ResizePod:
		return p.noteRebuff(op.Member, p.resize(ctx, seat(op.Member).pod, op.Resources))
	case engine.Configure:
		return p.noteRebuff(op.Member, p.engine.Driver.Do(ctx, p.endpoints, op))
	case plan.Evict:
		return p.evict(ctx, seat(op.Member).pod)
	case plan.Delete:
		return p.Client.Delete(ctx, seat(op.Member).pod, unchanged(seat(op.Member).pod))
	case engine.Recreate:
		return p.remove(ctx, seat(op.Member).pod)
	case plan.NoteImage:
		claim := seat(op.Member).claim
		return p.patch(ctx, claim, func() { metav1.SetMetaDataAnnotation(&claim.ObjectMeta, openedByAnnotation, op.Image) })
	case plan.ResizeClaim:
		claim := seat(op.Member).claim
		return p.patch(ctx, claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = plan.Quantity(op.Bytes) })
	case plan.Discard:
		return p.Client.Delete(ctx, seat(op.Member).claim, unchanged(seat(op.Member).claim))
	case engine.Note:
		return p.note(ctx, op)
	case engine.Route:
		return p.route(ctx, op.To)
	default:
		return p.engine.Driver.Do(ctx, p.endpoints, op)
	}
}

// patch sends what change does to an object, unless somebody else has written to it since it was read.
func (r *Reconciler) patch(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // a copy is of the same type
	change()
	return r.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// remove deletes an object, and not another that has since taken its name.
func (p *pass) remove(ctx context.Context, object client.Object) error {
	return p.Client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
}

func unchanged(object client.Object) client.Preconditions {
	return client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}

// evict asks once. A client would retry for minutes while a budget's status lags, and the plan would go stale.
func (p *pass) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	return p.evictions.Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
}
