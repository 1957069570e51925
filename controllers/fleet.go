package controllers

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// fleet keeps each cluster's plan.Stake. It stores nothing: a new operator gives out no slot until it has looked at
// every cluster, and so has found those that the last one gave out.
type fleet struct {
	slots int
	cache client.Reader

	lock sync.Mutex
	// unseen is nil until the controller starts.
	unseen map[client.ObjectKey]bool
	stakes map[client.ObjectKey]plan.Stake
	// waiting are the clusters that await a slot or a trial, the longest first.
	waiting []client.ObjectKey
	sum     plan.Fleet
	queue   workqueue.TypedRateLimitingInterface[ctrl.Request]
}

func newFleet(slots int, cache client.Reader) *fleet {
	return &fleet{slots: slots, cache: cache, stakes: map[client.ObjectKey]plan.Stake{}}
}

// Start makes the fleet a source of the controller, which calls it before any pass.
func (f *fleet) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	var clusters v1alpha1.StatefulClusterList
	if err := f.cache.List(ctx, &clusters); err != nil {
		return err
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	f.queue, f.unseen = queue, map[client.ObjectKey]bool{}
	for i := range clusters.Items {
		key := client.ObjectKeyFromObject(&clusters.Items[i])
		f.unseen[key] = true
	}
	f.sumUp()
	return nil
}

// stake replaces a cluster's stake with what decide makes of the fleet. No other cluster's changes meanwhile.
func (f *fleet) stake(key client.ObjectKey, decide func(plan.Fleet) plan.Stake) {
	f.lock.Lock()
	defer f.lock.Unlock()
	fleet := f.sum
	fleet.Own = f.stakes[key]
	if f.unseen[key] {
		delete(f.unseen, key)
		defer f.sumUp() // even if decide panics, or that one cluster would keep the slots from all others
	}
	stake := decide(fleet)
	if stake == fleet.Own {
		return
	}
	if delete(f.stakes, key); stake != (plan.Stake{}) {
		f.stakes[key] = stake
	}
	if i := slices.Index(f.waiting, key); i < 0 && (stake.AwaitsSlot || stake.AwaitsTrial) {
		f.waiting = append(f.waiting, key)
	} else if i >= 0 && !stake.AwaitsSlot && !stake.AwaitsTrial {
		f.waiting = slices.Delete(f.waiting, i, i+1)
	}
	if stake.Restarting != fleet.Own.Restarting || stake.Trial != fleet.Own.Trial {
		f.sumUp()
	}
}

func (f *fleet) forget(key client.ObjectKey) {
	f.stake(key, func(plan.Fleet) plan.Stake { return plan.Stake{} })
}

// sumUp also wakes as many clusters as can now go on.
func (f *fleet) sumUp() {
	if len(f.unseen) > 0 {
		return
	}
	f.sum = plan.Fleet{Slots: f.slots, Trials: map[revision.Outcome][]string{}}
	for key, stake := range f.stakes {
		if stake.Restarting {
			f.sum.Restarting++
		}
		if stake.Trial != "" {
			f.sum.Trials[stake.Trial] = append(f.sum.Trials[stake.Trial], key.String())
		}
	}
	for names := range maps.Values(f.sum.Trials) {
		slices.Sort(names)
	}
	slots, trials := f.sum.FreeSlots(), f.sum.FreeTrials()
	for _, key := range f.waiting {
		switch stake := f.stakes[key]; {
		case stake.AwaitsSlot && slots > 0:
			slots--
		case stake.AwaitsTrial && trials > 0:
			trials--
		default:
			continue
		}
		f.queue.Add(ctrl.Request{NamespacedName: key})
	}
}

// makePlan plans and takes the plan's stake in the fleet as one act, so that no two clusters take the same slot.
// A cache that lags may not show what the cluster has taken, so nothing is given back on its word.
func (p *pass) makePlan() {
	p.fleet.stake(client.ObjectKeyFromObject(p.cluster), func(fleet plan.Fleet) plan.Stake {
		p.snapshot.Fleet = fleet
		p.plan = plan.Next(&p.snapshot)
		had, has := fleet.Own, p.plan.Stake
		if yields := had.Restarting && !has.Restarting || had.Trial != "" && had.Trial != has.Trial; yields && p.source == fromCache {
			p.unsure = true
			return had
		}
		return has
	})
}
