package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// History is a cluster and what happens to it. The same history always runs the same way.
type History struct {
	// Seed decides the timing of Kubernetes and the servers, unless Steady has them never dawdle.
	Seed   uint64
	Steady bool
	// Shards is 0 for a primary with replicas.
	Shards int32
	// Streams is true where slots move in the background, and not key by key.
	Streams bool
	// Lags is true where gossip reaches replicas well after the writes do.
	Lags bool
	// Ring is 0 for any other database. RackBlind is true where it places its copies with no regard to its Racks.
	Ring        Ring
	Racks       int
	RackBlind   bool
	Replicas    int32
	Persistence Persistence
	// Young is true where the events begin as the cluster is created, and not once it is up.
	Young  bool
	Events []Event
}

var (
	planned = []Kind{
		Edit, Edit, BadEdit, NewImage, BrokenImage, Revert, Scale, Scale, Grow, Restart, ApplyHeld, AutoApply, Pause, Stop,
		Upgrade, Upgrade, DeleteSet, Restore, Drain, Drain, DeletePod, KillOperator, KillOperator, StalePlan, StalePlan, StaleResource,
		LiveEdit, LiveEdit, BadLiveEdit, Resize, Resize, Resize, Task, Task, Task, Task, Soak, Windows, FleetFull,
	}
	// live restarts no pod, unless a limit is too high for the nodes.
	live     = []Kind{LiveEdit, LiveEdit, BadLiveEdit, Resize, Resize, Resize, Scale, Pause, Upgrade, KillOperator, StalePlan, KillServer, Soak, Windows}
	faults   = []Kind{Unreadable, Slow, KillServer, KillServer, KillServer, CutNode, CutNode, KillNode, Mend, Mend, Mend}
	faulty   = slices.Concat(planned, faults, faults, faults)
	reshards = slices.Repeat([]Kind{Reshard}, 5)
	pauses   = []int{0, 0, 1, 1, 2, 2, 3, 5, 9}
)

// Random returns the history of a seed. Many have no faults of the database, so that no loss in them can be excused.
// One in eight is sharded, and takes about as long as the other seven.
func Random(seed uint64) History {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // a history must repeat
	h := History{Seed: seed, Replicas: pick(random, []int32{1, 2, 2, 3, 3, 3, 4}), Persistence: pick(random, []Persistence{Journal, Journal, Snapshots, Ephemeral})}
	kinds := pick(random, [][]Kind{planned, planned, faulty, faulty, live})
	if seed%8 == 0 {
		h.Shards, h.Replicas, kinds = pick(random, []int32{1, 2, 2, 3, 3, 3}), pick(random, []int32{1, 2, 2, 2, 2, 3}), slices.Concat(kinds, reshards)
		h.Streams = random.IntN(2) == 0
		h.Lags = h.Streams && seed%16 == 0 // key by key, a move would take too long
	}
	shards := int(h.Shards)
	for range 2 + random.IntN(9) {
		e := Event{Kind: pick(random, kinds), N: random.IntN(int(h.Replicas)), Then: time.Duration(pick(random, pauses)) * time.Second}
		if shards > 0 {
			e.Group = fmt.Sprint(clusterName, "-", random.IntN(shards))
		}
		switch e.Kind {
		case Scale, BadEdit, KillOperator, Resize:
			e.N = random.IntN(maxMembers)
		case Task:
			e.N = random.IntN(taskKinds * int(h.Replicas) / maxMembers)
		case Reshard:
			e.N = random.IntN(maxShards)
			if shards = max(shards, e.N+1); e.Then > 0 {
				h.Events, e = append(h.Events, Event{Kind: Reshard, N: e.N}), Event{Kind: AwaitMove}
			}
		default:
		}
		h.Events = append(h.Events, e)
	}
	return h
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// Run returns the first promise that the history breaks, or nil.
func (h History) Run() error { return h.run(nil) }

// Trace tells what happens in the history.
func (h History) Trace() string {
	t := &trace{}
	if h.Shards > 0 {
		fmt.Fprintf(t, "%d shards of ", h.Shards)
	}
	if h.Ring != 0 {
		t.WriteString(h.describeRing())
	} else {
		fmt.Fprintf(t, "%d members, %s\n", h.Replicas, [...]string{"with a journal", "with snapshots", "ephemeral"}[h.Persistence])
	}
	if h.Streams {
		fmt.Fprintln(t, "slots move in the background")
	}
	if h.Lags {
		fmt.Fprintln(t, "gossip is slow to reach replicas")
	}
	if err := h.run(t); err != nil {
		t.flush()
		fmt.Fprintf(t, "BROKEN %s\n", err)
	}
	return t.String()
}

func (h History) run(t *trace) error {
	w := newWorld(h)
	if !h.Young {
		w.expect("come up", func() bool { return w.ready() && (w.shards == nil || !slices.Contains(w.promises.versions[:], 0)) })
	}
	w.trace = t
	for _, e := range h.Events {
		if w.promises.broken == nil {
			w.happen(e)
		}
	}
	w.converge()
	return w.promises.broken
}

// Shrink returns a history that breaks a promise too, and has no event or wait that it could do without.
func (h History) Shrink() History {
	for i := range h.Events {
		without, shorter := h, h
		without.Events, shorter.Events = slices.Delete(slices.Clone(h.Events), i, i+1), slices.Clone(h.Events)
		shorter.Events[i].Then -= time.Second
		if without.Run() != nil {
			return without.Shrink()
		}
		if h.Events[i].Then > 0 && shorter.Run() != nil {
			return shorter.Shrink()
		}
	}
	return h
}

// converge ends the faults, and then expects the cluster to do by itself all that can be done without the user.
func (w *World) converge() {
	if w.promises.broken != nil {
		return
	}
	w.happen(Event{Kind: Mend})
	spec := &w.cluster.Spec
	if spec.Rollout.Paused {
		w.happen(Event{Kind: Pause})
	}
	if spec.Stopped {
		w.happen(Event{Kind: Stop})
	}
	if w.fleetFull {
		w.happen(Event{Kind: FleetFull})
	}
	if w.ring != nil {
		w.regrow()
	}
	if limitOf(spec) == dataMemory {
		w.happen(Event{Kind: Resize, N: 2})
	}
	if flawOfSpec(spec) != sound {
		w.expect("stall on a bad spec, and roll back where it may", func() bool {
			nowhereToGo := w.log.Completed() == nil // the log was lost while there were no pods
			return w.is(v1alpha1.ConditionStalled) && (nowhereToGo || w.stalledBy(plan.Halted, plan.NeedsReplace) || w.whole() && w.stalledBy(plan.RolledBack))
		})
		if flawIn(spec.Image) != sound {
			w.happen(Event{Kind: NewImage})
		}
		if flawIn(valueOf(spec, setting)) != sound {
			w.happen(Event{Kind: Edit})
		}
		w.happen(Event{Kind: LiveEdit})
		w.happen(Event{Kind: Resize, N: 2})
	}
	// A good rollout is stopped too, if faults have held it up for long enough.
	stopped := func() bool { return w.stalledBy(plan.RolledBack, plan.Halted, plan.NeedsReplace) }
	w.expect("carry out the spec", func() bool { return w.ready() || stopped() && !slices.ContainsFunc(w.tasks, w.mayGoOn) })
	if stopped() {
		w.happen(Event{Kind: Restart})
		w.expect("carry out the spec when asked again", w.ready)
	}
	w.expect("come to rest", func() bool { return w.ready() && len(w.observe().Actions) == 0 })
	w.promises.ended(w)
}

func (w *World) stalledBy(reasons ...engine.Reason) bool {
	return w.is(v1alpha1.ConditionStalled) && slices.Contains(reasons, engine.Reason(w.condition(v1alpha1.ConditionStalled).Reason))
}

// ready reports whether the cluster says that it is, and is.
func (w *World) ready() bool {
	if !w.is(v1alpha1.ConditionReady) || !w.whole() || w.operator.decision.Next != nil || w.operator.decision.Unasked != nil || !w.tasksFinished() {
		return false
	}
	spec := &w.cluster.Spec
	for i := range w.seats {
		s := &w.seats[i]
		if !s.wantedBy(spec) {
			continue
		}
		has := s.server().config
		if s.pod.runs.Image() != spec.Image || s.server().fenced != (spec.Replicas >= 3 && spec.Shards == 0 && w.ring == nil) || s.pod.limit != limitOf(spec) || s.pod.asked != s.pod.limit ||
			has.Settings[setting][0] != valueOf(spec, setting) || has.Settings[knob][0] != valueOf(spec, knob) || has.Stamp() != s.pod.runs.Content.Config.Stamp() {
			return false
		}
	}
	return true
}

func (w *World) tasksFinished() bool {
	return !slices.ContainsFunc(w.tasks, func(t *v1alpha1.StatefulTask) bool { return !plan.Finished(&t.Status) })
}

// mayGoOn reports whether a task may yet bring a stopped rollout back to life.
func (w *World) mayGoOn(t *v1alpha1.StatefulTask) bool {
	return !plan.Finished(&t.Status) && t.Status.StartTime != nil
}

func (w *World) expect(what string, done func() bool) {
	if !w.runUntil(done) {
		ready := w.condition(v1alpha1.ConditionReady)
		w.promises.breaks(w, "the cluster did not %s: %s: %s", what, ready.Reason, ready.Message)
	}
}

// trace is a history as a person reads it.
type trace struct {
	strings.Builder
	summary string
	// moved sums up the moves between two members that have followed each other since movedAt, and take one line.
	moved   engine.Move
	movedAt time.Time
}

func (t *trace) line(now time.Time, text string) {
	t.flush()
	fmt.Fprintf(t, "%4.0fs %s\n", now.Sub(epoch).Seconds(), text)
}

func (t *trace) flush() {
	if moved := t.moved; moved.From != "" {
		t.moved = engine.Move{}
		t.line(t.movedAt, "    "+moved.String())
	}
}

func (t *trace) event(now time.Time, e Event) { t.line(now, "* "+e.String()) }

func (t *trace) op(now time.Time, op engine.Op, err error) {
	switch move, isMove := op.(engine.Move); {
	case err != nil:
		t.line(now, fmt.Sprintf("    %s: FAILED, %s", op, err))
	case !isMove:
		t.line(now, "    "+op.String())
	case move.From == t.moved.From && move.To == t.moved.To:
		t.moved.Slots = t.moved.Slots.Plus(move.Slots)
	default:
		t.flush()
		t.moved, t.movedAt = move, now
	}
}

func (t *trace) status(now time.Time, status *v1alpha1.StatefulClusterStatus) {
	var holds []string
	var ready string
	var counting bool
	for _, c := range status.Conditions {
		if c.Status == "True" {
			holds = append(holds, c.Type)
		}
		if c.Type == v1alpha1.ConditionReady {
			if ready = c.Reason; c.Status != "True" {
				ready, counting = ready+": "+c.Message, t.moved.From != "" && strings.Contains(c.Message, "slots")
			}
		}
	}
	if summary := fmt.Sprintf("  [%s] %s", strings.Join(holds, " "), ready); summary != t.summary && !counting {
		t.summary = summary
		t.line(now, summary)
	}
}
