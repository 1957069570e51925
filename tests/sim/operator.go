package sim

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
	"holdfast.dev/holdfast/internal/topology/replicated"
	"holdfast.dev/holdfast/internal/topology/ring"
	"holdfast.dev/holdfast/internal/topology/sharded"
)

var (
	errConflict = errors.New("the object has changed")
	errBudget   = errors.New("the budget allows no eviction")
	errKilled   = errors.New("the operator was killed")
)

// operator is what package controllers is to a real cluster: the I/O around plan.Next.
type operator struct {
	version int
	since   time.Time
	// downUntil is when it comes back from a crash. writesLeft, if it is not negative, is when it will crash.
	downUntil  time.Time
	writesLeft int
	// lags is true where the world is to move on between its next plan and its acting on it.
	lags    bool
	pending *pass
	// readsStale is true where its next read of the resource is to return the version before.
	readsStale bool

	decision       revision.Decision
	decided        decisionKey
	handoverFailed time.Time
	rebuffs        map[types.UID]plan.Rebuff
	stake          plan.Stake
}

type decisionKey struct {
	generation int64
	head       *revision.Entry
	requests   revision.Requests
}

// pass is a plan, and the very objects that it was made from.
type pass struct {
	plan.Plan
	snapshot plan.Snapshot
	seats    []seat
	sets     [maxShards]*statefulSet
}

// seen returns a seat as it was.
func (p *pass) seen(s *seat) *seat { return &p.seats[s.group.index*maxMembers+s.ordinal] }

func (p *pass) member(s *seat) *plan.Member {
	for _, g := range p.snapshot.Groups {
		if g.Name == s.group.name && s.ordinal < len(g.Members) {
			return &g.Members[s.ordinal]
		}
	}
	return &plan.Member{ID: s.id}
}

func (w *World) restartOperator(version int, downFor time.Duration) {
	back := w.db.now.Add(downFor)
	w.operator = operator{version: version, since: back, downUntil: back, writesLeft: -1, rebuffs: map[types.UID]plan.Rebuff{}}
}

func (w *World) stepOperator() {
	const passesPerSecond = 3
	o := &w.operator
	for range passesPerSecond {
		if w.db.now.Before(o.downUntil) {
			return
		}
		p := o.pending
		if o.pending = nil; p == nil {
			p = w.observe()
			w.promises.planned(w, p)
			if o.lags && len(p.Actions) > 0 {
				o.lags, o.pending = false, p
				return
			}
		}
		if !w.act(p) {
			return
		}
	}
}

func (w *World) observe() *pass {
	o := &w.operator
	cluster := new(w.cluster)
	if o.readsStale && w.staleCluster.UID == cluster.UID {
		cluster.Generation, cluster.Spec = w.staleCluster.Generation, w.staleCluster.Spec
	}
	o.readsStale = false
	p := &pass{seats: slices.Clone(w.seats), snapshot: plan.Snapshot{
		Now: w.db.now, Operator: plan.Operator{Since: o.since}, Topology: replicated.Topology{}, Tuning: tuning{},
		Cluster: cluster, Log: w.log, Routed: w.routed, HandoverFailed: o.handoverFailed, Rebuffs: o.rebuffs,
		Fleet: plan.Fleet{Slots: 1, Own: o.stake},
	}}
	s := &p.snapshot
	s.Operator.Version, s.Freeze = strconv.Itoa(o.version), w.freeze(cluster)
	if key := (decisionKey{cluster.Generation, w.log.Head(), w.requests}); key != o.decided || key.head == nil {
		o.decided, o.decision = key, revision.Decide(s.Freeze)
	}
	if s.Decision = o.decision; w.fleetFull {
		s.Fleet.Restarting = 1
	}
	for _, task := range w.tasks {
		if !plan.Finished(&task.Status) {
			s.Tasks = append(s.Tasks, new(*task))
		}
	}
	if w.shards != nil {
		s.Topology = sharded.Topology{}
	} else if w.ring != nil {
		s.Topology = ring.Topology{}
	}
	if head := w.log.Head(); head != nil && flawOf(&head.Revision) == refused {
		s.Refusal = &plan.Problem{Message: "violates PodSecurity", Lasting: true}
	}
	for _, g := range w.groups {
		if p.sets[g.index] = g.set; g.set != nil || g.size() > 0 {
			s.Groups = append(s.Groups, w.observeGroup(g))
		}
	}
	p.Plan = plan.Next(s)
	o.stake = p.Stake
	return p
}

// size counts the seats up to the highest that has a pod or a claim.
func (g *group) size() int {
	size := len(g.seats)
	for size > 0 && g.seats[size-1].pod == nil && g.seats[size-1].claim == nil {
		size--
	}
	return size
}

func (w *World) observeGroup(g *group) plan.Group {
	seen := plan.Group{Name: g.name, Members: make([]plan.Member, g.size())}
	if g.set != nil {
		seen.Set = new(g.set.Set)
	}
	for i := range seen.Members {
		seen.Members[i] = w.member(&g.seats[i])
	}
	return seen
}

func (w *World) member(s *seat) plan.Member {
	m := plan.Member{ID: s.id, Record: *s.record()}
	if s.claim != nil {
		m.Claim = new(s.claim.Claim)
	}
	if s.pod == nil {
		return m
	}
	m.Pod = new(s.pod.Pod)
	asked := corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(s.pod.asked, resource.DecimalSI)}
	m.Pod.Resources = corev1.ResourceRequirements{Limits: asked, Requests: asked}
	if m.Server = w.mode.observe(s.pod.host); s.misread != engine.Answered && m.Server.Contact == engine.Answered {
		m.Server = engine.Server{Contact: s.misread, Error: "i/o timeout"}
	}
	if m.Server.Contact != engine.Answered && m.Pod.RunningSince.IsZero() {
		m.Server.Contact = engine.Down
	}
	return m
}

func (w *World) freeze(cluster *v1alpha1.StatefulCluster) revision.Input {
	version := strconv.Itoa(w.operator.version)
	in := revision.Input{
		Cluster: cluster.UID, Generation: cluster.Generation, Spec: cluster.Spec, Requests: w.requests, Log: w.log,
		Operator: version, Release: version, Render: renderer(w.operator.version), Live: tuning{}.Live,
	}
	if len(w.log) > 0 {
		return in
	}
	for _, g := range w.groups {
		if g.set != nil {
			in.Running = append(in.Running, *g.set.template)
		}
	}
	for _, s := range w.seats {
		if s.pod != nil && !s.pod.Terminating {
			in.Running = append(in.Running, *s.pod.runs)
		}
	}
	return in
}

// act reports whether another pass should follow at once.
func (w *World) act(p *pass) bool {
	done := false
	for _, action := range p.Actions {
		for _, op := range action.Ops {
			err := w.do(p, op)
			if w.trace != nil {
				w.trace.op(w.db.now, op, err)
			}
			if errors.Is(err, errKilled) {
				return false
			}
			if done = done || err == nil; err != nil {
				if plan.Has[engine.Handover](action) {
					w.operator.handoverFailed = w.db.now
				}
				break
			}
		}
	}
	if p.snapshot.Cluster.Generation == w.cluster.Generation && p.snapshot.Cluster.UID == w.cluster.UID && !plan.Has[plan.Append](p.Actions...) {
		w.cluster.Status = p.Status
		w.reportTasks(p)
		if w.trace != nil {
			w.trace.status(w.db.now, &p.Status)
		}
	}
	return done
}

func (w *World) reportTasks(p *pass) {
	for _, task := range w.tasks {
		if status, planned := p.Tasks[task.Name]; planned {
			if task.Status = status; plan.Finished(&status) {
				w.promises.finishing(w, p, task)
			}
		}
	}
}

// survive is asked before each write.
func (w *World) survive() error {
	if w.operator.writesLeft == 0 {
		w.promises.killed(w)
		w.restartOperator(w.operator.version, time.Duration(1+w.random.IntN(8))*time.Second)
		return errKilled
	}
	w.operator.writesLeft--
	return nil
}

func (w *World) do(p *pass, op engine.Op) error {
	if err := w.survive(); err != nil {
		return err
	}
	switch op := op.(type) {
	case plan.Append:
		if w.log.Head() != p.snapshot.Log.Head() {
			return errConflict
		}
		w.promises.appending(w, op.Entry)
		w.log = append(slices.Clip(w.log), op.Entry)
	case plan.Trim:
		w.log = slices.DeleteFunc(slices.Clone(w.log), func(e *revision.Entry) bool { return e.Sequence == op.Sequence })
	case plan.ApplySet:
		return w.group(op.Group).applySet(p, op.Shape)
	case plan.OrphanSet:
		g := w.group(op.Group)
		if g.set != p.sets[g.index] {
			return errConflict
		}
		g.set.Deleting = true
	case engine.Recreate:
		return w.recreate(p, op)
	case engine.Route:
		w.promises.promoting(w, w.seat(op.To))
		w.routed = op.To
	case engine.Note, plan.Mark, plan.Evict, plan.Delete, plan.NoteImage, plan.ResizePod, plan.ResizeClaim, plan.Discard:
		return w.doToMember(p, op)
	default:
		if promote, is := op.(engine.Promote); is {
			w.promises.promoting(w, w.seat(promote.Member))
		}
		err := w.mode.do(op, func(id engine.ID) *host {
			if s := w.seat(id); s != nil && p.seen(s).pod != nil {
				return p.seen(s).pod.host
			}
			return nil
		})
		if configure, is := op.(engine.Configure); is && errors.Is(err, engine.ErrRefused) {
			w.operator.rebuffs[p.seen(w.seat(configure.Member)).pod.UID] = plan.Rebuff{
				Rollout: p.snapshot.Log.Head().Started, Time: w.db.now, Message: err.Error(), Final: true,
			}
		}
		return err
	}
	return nil
}

func (g *group) applySet(p *pass, shape plan.Shape) error {
	if g.set != p.sets[g.index] {
		return errConflict
	}
	next := &statefulSet{Set: plan.Set{Shape: shape}, template: p.snapshot.Log.Find(shape.Revision)}
	if g.set != nil {
		next.observed = g.set.observed
	}
	g.set = next
	return nil
}

func (w *World) doToMember(p *pass, op engine.Op) error {
	// on fails, as a precondition would, if the member's pod or claim is no longer the one that was seen.
	on := func(id engine.ID, change func(s *seat, seen *plan.Member) error) error {
		if s := w.seat(id); s.pod == p.seen(s).pod && s.claim == p.seen(s).claim {
			return change(s, p.member(s))
		}
		return errConflict
	}
	set := func(id engine.ID, change func(*seat)) error {
		return on(id, func(s *seat, _ *plan.Member) error { change(s); return nil })
	}
	switch op := op.(type) {
	case engine.Note:
		return set(op.Member, func(s *seat) { *s.record() = op.Record })
	case plan.Mark:
		return set(op.Member, func(s *seat) {
			s.pod.Marks, s.pod.runs = op.Marks, cmp.Or(p.snapshot.Log.Find(op.Marks.Revision), s.pod.runs)
		})
	case plan.ResizePod:
		return set(op.Member, func(s *seat) {
			if limit := op.Resources.Limits.Memory().Value(); limit != 0 && limit != s.pod.asked {
				s.pod.asked, s.pod.Resize = limit, plan.Resize{Unfinished: limit != s.pod.limit}
			}
		})
	case plan.NoteImage:
		return set(op.Member, func(s *seat) { s.claim.OpenedBy = op.Image })
	case plan.ResizeClaim:
		return set(op.Member, func(s *seat) { s.claim.Bytes = op.Bytes })
	case plan.Discard:
		return on(op.Member, func(s *seat, seen *plan.Member) error {
			if s.claim.Blank != seen.Claim.Blank {
				return errConflict
			}
			w.promises.discarding(w, s)
			s.claim.Deleting = true
			return nil
		})
	case plan.Evict:
		return on(op.Member, func(s *seat, _ *plan.Member) error {
			if !w.mayEvict(s) {
				return errBudget
			}
			w.restart(s)
			return nil
		})
	case plan.Delete:
		return on(op.Member, func(s *seat, seen *plan.Member) error {
			if s.pod.Ready != seen.Pod.Ready || s.pod.RunningSince != seen.Pod.RunningSince || s.pod.Started != seen.Pod.Started {
				return errConflict
			}
			w.restart(s)
			return nil
		})
	}
	return nil
}

func (w *World) restart(s *seat) {
	w.promises.restarting(w, s)
	w.terminate(s)
}
