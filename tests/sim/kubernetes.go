package sim

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	// maxMembers is for each group.
	maxMembers = 5
	maxShards  = 4
	// unreadyAfter is how long a pod stays ready without its link.
	unreadyAfter = 3 * time.Second
	// nodeLostAfter is how long pods on a silent node stay ready.
	nodeLostAfter = 12 * time.Second
	// preStopFor is how long a deleted primary waits for a handover.
	preStopFor = 4 * time.Second
)

// group is one StatefulSet's place, which it may not have taken.
type group struct {
	name  string
	index int
	set   *statefulSet
	seats []seat
}

// seat is one ordinal of a group, on a node of its own.
type seat struct {
	id      engine.ID
	group   *group
	ordinal int
	pod     *pod
	claim   *claim
	// downSince is when its node fell silent, or zero.
	downSince time.Time
	// misread is how the operator's reads of it fail, or Answered if they do not.
	misread engine.Contact
}

type pod struct {
	plan.Pod
	// runs is the revision of its label, and file the one whose config its node has written out.
	runs, file *revision.Revision
	// asked is the memory limit in its spec, and limit that of its container.
	asked, limit int64
	host         *host
	claim        *claim
	record       engine.Record
	// lastGood is when its readiness probe last passed, and deleted when it began to terminate.
	lastGood, deleted time.Time
}

type claim struct {
	plan.Claim
	record engine.Record
	disk   disk
	// format is the newest image that has opened it.
	format string
}

type statefulSet struct {
	plan.Set
	template *revision.Revision
	// observed is the StatefulSet as its controller last saw it.
	observed *statefulSet
}

func (s *seat) down() bool { return !s.downSince.IsZero() }

func (s *seat) server() *server {
	if s.pod == nil {
		return nil
	}
	return s.pod.host.server
}

// node returns nil unless the member has run in cluster mode.
func (s *seat) node() *node {
	switch {
	case s.claim != nil:
		return s.claim.disk.node
	case s.pod != nil:
		return s.pod.host.disk.node
	default:
		return nil
	}
}

func (s *seat) record() *engine.Record {
	switch {
	case s.claim != nil:
		return &s.claim.record
	case s.pod != nil:
		return &s.pod.record
	default:
		return &engine.Record{}
	}
}

// stepStatefulSet is the StatefulSet controller, which may work for a while from a generation that is past.
func (w *World) stepStatefulSet(g *group) {
	if g.set == nil {
		return
	}
	if g.set.Deleting {
		g.set = nil
		return
	}
	if !g.set.Observed && w.chance(2, 3) {
		g.set.Observed, g.set.observed = true, new(*g.set)
	}
	seen := g.set.observed
	if seen == nil {
		return
	}
	for i := range g.seats {
		switch s := &g.seats[i]; {
		case i >= seen.Replicas:
			delete(w.promises.restarted, s.id) // if it comes back, it is a new member
			w.terminate(s)
		case s.pod == nil && (s.claim == nil || !s.claim.Deleting):
			w.createPod(s, seen)
		}
	}
}

func (w *World) createPod(s *seat, from *statefulSet) {
	if flawOf(from.template) == refused {
		return
	}
	h := &host{id: s.id, disk: &disk{}, cut: s.down()}
	if from.Storage != (plan.Storage{}) {
		if s.claim == nil {
			s.claim = &claim{Claim: plan.Claim{UID: types.UID(w.db.newName()), Storage: from.Storage, Blank: true}}
		}
		h.disk = &s.claim.disk
	}
	s.pod = &pod{runs: from.template, host: h, claim: s.claim, Pod: plan.Pod{
		Marks: plan.Marks{Revision: from.template.ID, Lone: from.Lone}, UID: types.UID(w.db.newName()), Stuck: true,
	}}
	s.pod.file, s.pod.asked, s.pod.limit = from.template, from.template.MemoryLimit(), from.template.MemoryLimit()
	w.db.hosts = append(w.db.hosts, h)
}

func (w *World) terminate(s *seat) {
	if s.pod != nil && !s.pod.Terminating {
		s.pod.Terminating, s.pod.deleted = true, w.db.now
	}
}

// stepNode is the kubelet and the storage driver of one seat.
func (w *World) stepNode(s *seat) {
	p, now := s.pod, w.db.now
	if c := s.claim; c != nil && c.Deleting && (p == nil || p.claim != c || p.Node == "") {
		if c.disk.ring != nil {
			w.ring.lose(c.disk.ring)
		}
		s.claim = nil
	} else if c != nil && !c.Blank {
		c.Capacity = max(c.Capacity, c.Bytes)
	}
	if p != nil && !s.down() && w.chance(2, 3) {
		if p.file = p.runs; p.asked <= nodeMemory {
			p.limit = p.asked
		}
		p.Resize = plan.Resize{Unfinished: p.limit != p.asked, NoRoom: p.limit != p.asked}
	}
	switch {
	case p == nil:
	case s.down():
		p.Ready = p.Ready && now.Sub(s.downSince) < nodeLostAfter
	case p.Terminating:
		w.endPod(s)
	case p.host.server == nil:
		p.Ready, p.RunningSince = false, time.Time{}
		if w.chance(3, 4) {
			w.startContainer(s)
		}
	default:
		if flawOf(p.runs) != neverReady && w.mode.probe(p.host) {
			p.Ready, p.lastGood = true, now
		}
		p.Ready = p.Ready && now.Sub(p.lastGood) < unreadyAfter
	}
}

func (w *World) startContainer(s *seat) {
	p, flaw := s.pod, flawOf(s.pod.runs)
	if flaw == tooBig {
		p.Trouble = "0/5 nodes are available: 5 Insufficient memory."
		return
	}
	if !p.Started && p.claim != nil && p.claim.Deleting {
		return
	}
	if p.Node = "node-" + string(s.id); p.claim != nil && p.claim.Blank {
		p.claim.Blank, p.claim.Capacity = false, p.claim.Bytes
	}
	if flaw == noSuchImage {
		p.Trouble = "ErrImagePull: not found"
		return
	}
	w.promises.opening(w, s)
	if p.Started = true; flaw == crashes {
		p.Trouble = "FATAL CONFIG FILE ERROR"
		return
	}
	p.Stuck, p.RunningSince = false, w.db.now
	w.mode.start(p.host, p.file.Content.Config, p.Lone && s.ordinal == 0)
}

func (w *World) endPod(s *seat) {
	p := s.pod
	if server := p.host.server; server != nil {
		if server.primary && (s.node() == nil || len(s.node().slots) > 0) && len(w.db.followers(p.host)) > 0 && w.db.now.Sub(p.deleted) < preStopFor {
			return
		}
		w.promises.stopping(s)
		w.db.preStop(p.host)
		w.db.stop(p.host)
		if p.Ready, p.RunningSince = false, (time.Time{}); w.chance(1, 2) {
			return
		}
	}
	p.host.gone, s.pod = true, nil
	w.db.hosts = slices.DeleteFunc(w.db.hosts, func(h *host) bool { return h.gone })
}

// mayEvict is the eviction API under a budget of one for each group, or for a whole ring.
func (w *World) mayEvict(s *seat) bool {
	if s.pod.Terminating || !s.pod.Started {
		return true
	}
	scope := s.group.seats
	if w.ring != nil {
		scope = w.seats
	}
	for i := range scope {
		other, set := &scope[i], scope[i].group.set
		if set == nil && other.pod != nil || set != nil && other.ordinal < set.Replicas && other != s && (other.pod == nil || !other.pod.Ready || other.pod.Terminating) {
			return false
		}
	}
	return true
}

func (w *World) editSpec(change func(*v1alpha1.StatefulClusterSpec)) {
	w.staleCluster = w.cluster
	change(&w.cluster.Spec)
	w.cluster.Generation++
}
