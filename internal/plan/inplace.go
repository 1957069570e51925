package plan

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	// resizePatience is how long a kubelet may fail to apply a size before the pod is replaced.
	// It refuses a limit that is below the pod's usage, which counts cached files.
	resizePatience = time.Minute
	askAgainAfter  = 30 * time.Second
)

// Way is how a member gets to the target. It is empty for one that is there.
type Way string

// The ways. All but InPlace and Restart appear only in a Forecast.
const (
	InPlace Way = "InPlace"
	Restart Way = "Restart"
	Create  Way = "Create"
	Remove  Way = "Remove"
	Grow    Way = "Grow"
)

// state is the revisions that the parts of a pod are at. They differ in the middle of a change in place.
type state struct {
	// frame is that of its label and its config file, size that of its resources, and config that of its server.
	frame, size, config *revision.Revision
	// resized is true once its resources have been changed, be that only to change them back.
	resized bool
	likeness
}

// likeness is how a revision compares with the target.
type likeness struct {
	stamp                engine.Stamp
	sameFrame, sameSpecs bool
}

// stateOf returns nil for a pod whose revision the log does not hold. Known saves comparing one revision twice.
func (p *planner) stateOf(m *member, known map[revision.ID]likeness) *state {
	frame, target := p.Log.Find(m.Pod.Revision), &p.head.Revision
	if frame == nil {
		return nil
	}
	like, found := known[frame.ID]
	if !found {
		like.stamp, like.sameFrame = frame.Content.Config.Stamp(), revision.SameFrame(frame, target)
		like.sameSpecs = frame.ID == target.ID || like.sameFrame && revision.SameSpecs(frame, target)
		known[frame.ID] = like
	}
	s := &state{frame: frame, size: cmp.Or(p.Log.Find(m.Pod.Sized), frame), config: frame, likeness: like}
	s.resized = m.Pod.Sized != ""
	// The last operator may have died between a resize and its mark. A mark beforehand would cost a second a pod,
	// as the kubelet then puts the resize off.
	for _, entry := range p.Log {
		if entry.Sequence > p.head.Completed && entry.Revision.ID != s.size.ID && revision.HasSize(m.Pod.Resources, s.size, &entry.Revision) {
			s.size, s.resized = &entry.Revision, true
		}
	}
	if m.Server.Stamp != "" && m.Server.Stamp != like.stamp {
		s.config = cmp.Or(p.Log.Stamped(m.Server.Stamp), frame)
	}
	return s
}

func (p *planner) wayOf(m *member) Way {
	target, s := &p.head.Revision, m.state
	switch {
	case m.condemned, m.doomed() && (len(m.group.scope) > 1 || !m.Pod.Started || p.discardsData(m)):
		return Restart // to let go of its claim
	case p.head.Foreign && m.Pod.Revision == target.ID:
		return ""
	case s == nil, p.head.Foreign, !s.sameFrame:
		return Restart
	case s.config == s.frame && !s.resized && s.sameSpecs:
		return ""
	case p.broken(m), !revision.Tunable(s.config, target, p.Tuning), !p.resizable(m):
		return Restart
	}
	if rebuff := p.rebuff(m); rebuff != nil && !rebuff.Final {
		return Restart
	}
	return InPlace
}

func (p *planner) resizable(m *member) bool {
	changed, inPlace := revision.Resize(m.state.size, &p.head.Revision)
	if !m.state.resized || !isEmpty(changed) {
		return inPlace
	}
	resize := m.Pod.Resize
	return !resize.NoRoom && (resize.FailingSince.IsZero() || p.Now.Sub(resize.FailingSince) < resizePatience)
}

func isEmpty(resources corev1.ResourceRequirements) bool {
	return len(resources.Limits)+len(resources.Requests) == 0
}

// adjust plans the next step of a change in place. The server never may hold more than its container can:
// its capacity goes down before the limit does, and up only once the kubelet has raised the limit.
// The pod's label and config file come last, when the server has taken all of it.
func (p *planner) adjust(m *member) *engine.Wait {
	target, s, marks := &p.head.Revision, m.state, p.marks(m)
	var configure []engine.Op
	if config := target.Content.Config; m.Server.Stamp != config.Stamp() {
		configure = append(configure, engine.Configure{Member: m.ID, Settings: config.Since(s.config.Content.Config), Stamp: config.Stamp()})
	}
	if resources, _ := revision.Resize(s.size, target); !isEmpty(resources) {
		if p.Tuning.Capacity(target.Content.Config) > p.Tuning.Capacity(s.config.Content.Config) {
			configure = nil
		}
		marks.Sized = target.ID
		p.quietly(append(configure, ResizePod{m.ID, resources}, Mark{m.ID, marks})...)
		return engine.Waitf(WaitResize, "%s is being resized", m.ID)
	}
	if s.resized && m.Pod.Resize.Unfinished {
		return engine.Waitf(WaitResize, "%s is being resized%s", m.ID, after(": ", m.Pod.Resize.Trouble))
	}
	marks.Revision, marks.Sized = target.ID, ""
	p.do(ChangedInPlace, fmt.Sprintf("%s runs revision %s, with no restart", m.ID, target.ID), append(configure, Mark{m.ID, marks})...)
	return engine.Waitf(WaitSettings, "%s is taking its new settings", m.ID)
}

// serverListens keeps a change from a server that may not be running, and from a pod whose last change has not ended.
func serverListens(_ *planner, m *member) *engine.Wait {
	if m.Server.Contact != engine.Answered || m.Server.Loading {
		return m.ailing
	}
	return nil
}

// changedOnesServe lets a bad change reach one member at most. It asks less than health, since a change
// to the primary may be just what a replica needs to get in sync.
func changedOnesServe(p *planner, m *member) *engine.Wait {
	harmed := p.members.find(func(o *member) bool {
		return o != m && !o.surplus && !o.outdated() && o.ailing != nil && (!o.present() || o.Server.Contact != engine.Answered)
	})
	if harmed != nil && !p.goingBack(m) {
		return &engine.Wait{Reason: WaitOthersHealthy, Message: harmed.ailing.Message}
	}
	return nil
}

// oneChangeAtATime has a member wait for another whose change in place has begun, or is planned.
func oneChangeAtATime(_ *planner, m *member) *engine.Wait {
	other := m.group.scope.find(func(o *member) bool {
		return o != m && o.present() && !o.surplus && (o.changing || m.way == InPlace && o.way == Restart && o.state != nil && o.state.resized ||
			o.Server.Adjusting && !o.outdated() && o.ailing == nil)
	})
	if other != nil {
		return engine.Waitf(WaitTurn, "%s is being changed", other.ID)
	}
	return nil
}

// untried reports whether the target can be tried on a running server, which is safer than starting one on it, and has not been.
func (p *planner) untried(g *group) bool {
	return g.members.any(func(m *member) bool { return m.way == InPlace && !m.surplus }) &&
		!g.members.any(func(m *member) bool { return m.way == Restart }) && !p.members.any(p.changed)
}

// rebuff returns what a member has said to this rollout, or nil. A final no is asked about again, as a quota may have room by then.
func (p *planner) rebuff(m *member) *Rebuff {
	if m.Pod == nil {
		return nil
	}
	rebuff, found := p.Rebuffs[m.Pod.UID]
	if !found || rebuff.Rollout != p.head.Started || rebuff.Final && p.Now.Sub(rebuff.Time) > askAgainAfter {
		return nil
	}
	return &rebuff
}

// refusal returns the words of a server or an API server that will not take the target at all.
func (p *planner) refusal() string {
	for _, m := range p.members {
		if rebuff := p.rebuff(&m); rebuff != nil && rebuff.Final {
			return rebuff.Message
		}
	}
	return ""
}

// outgrown says why the data does not fit a lower memory limit. Going on would evict keys, or have members killed.
func (p *planner) outgrown() *engine.Wait {
	target, room := &p.head.Revision, int64(engine.Unlimited)
	for _, m := range p.members {
		if m.outdated() && m.state != nil && target.MemoryLimit() < m.state.size.MemoryLimit() {
			room = min(room, target.MemoryLimit())
			if capacity := p.Tuning.Capacity(target.Content.Config); capacity < p.Tuning.Capacity(m.state.config.Content.Config) {
				room = min(room, capacity)
			}
		}
	}
	// Replicas evict nothing themselves, so each must have room for all that the primary keeps.
	if full := p.members.find(func(m *member) bool { return m.Server.Memory > room && m.role != v1alpha1.Unknown }); full != nil {
		return engine.Waitf(MemoryTooLow, "spec.resources.limits.memory: %s leaves room for %dMi of data, and %s holds more; "+
			"choose a higher limit, or first free memory", bytes(target.MemoryLimit()), room>>20, full.ID)
	}
	return nil
}
