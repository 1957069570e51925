package sim

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// Persistence is how a server keeps its data.
type Persistence int

// The ways to keep data.
const (
	Journal Persistence = iota
	Snapshots
	Ephemeral
)

// write is the newest write of a data set, and so stands for the set. The empty set is nil.
type write struct {
	before *write
	count  int64
	// In cluster mode, key is the one that it wrote, and keys is the set.
	key  key
	keys keyspace
}

func (w *write) len() int64 {
	if w == nil {
		return 0
	}
	return w.count
}

func (w *write) holds(other *write) bool { return common(w, other) == other }

// common returns the writes that two sets share.
func common(a, b *write) *write {
	for a != b {
		if a.len() < b.len() {
			a, b = b, a
		}
		a = a.before
	}
	return a
}

// disk is what a server leaves on its volume. A journal does not say which history it belongs to, so a replica
// that stops in order starts from a snapshot, and has no journal until its first probe has passed.
type disk struct {
	data        *write
	history     string
	steppedDown bool
	rested      bool
	node        *node
	ring        *ringNode
}

// host is a pod as the database sees it: an address, a disk, and perhaps a server.
type host struct {
	id   engine.ID
	disk *disk
	// gone is true once the address leads nowhere.
	gone bool
	// cut is true while the network does not reach it.
	cut    bool
	server *server
	// displaced is true where a ring has its address for another node.
	displaced bool
}

// server is a model of one Valkey process. The contract test holds it to the real thing.
type server struct {
	process string
	config  engine.Config
	stamp   engine.Stamp
	data    *write
	// history is the line that it is on, and parent the line that it was on before. placed is false where its offset is lost.
	history, parent string
	placed          bool

	primary, fenced, loading bool
	upstream                 *host
	// source is the process that it is linked to.
	source            *server
	syncing, streamed bool
	heard             time.Time

	// The rest is for cluster mode, where a server is parked whatever its role.
	parked  bool
	sentKey time.Time
	bus
}

// mode is what differs between a primary with replicas, which is a plain database, and cluster mode.
type mode interface {
	start(h *host, config engine.Config, lone bool)
	step(h *host)
	probe(h *host) bool
	observe(h *host) engine.Server
	do(op engine.Op, at hostFinder) error
}

// database is a model of a group's servers and the network between them.
type database struct {
	persistence Persistence
	hosts       []*host
	now         time.Time
	names       int
	// onFullSync is told before a server replaces its data with a copy of another's.
	onFullSync func(from, to *host)
}

func (d *database) newName() string {
	d.names++
	return strconv.Itoa(d.names)
}

func (d *database) host(id engine.ID) *host {
	for _, h := range d.hosts {
		if h.id == id && !h.gone {
			return h
		}
	}
	return nil
}

func (d *database) start(h *host, config engine.Config, lone bool) {
	s := &server{process: d.newName(), history: d.newName(), primary: lone, placed: lone, data: h.disk.data, loading: h.disk.data != nil}
	s.config, s.stamp = config, config.Stamp()
	if h.disk.history != "" && !lone {
		s.history, s.placed = h.disk.history, true
	}
	h.server = s
}

func (d *database) kill(h *host) {
	for _, other := range d.hosts {
		if s := other.server; s != nil && s.source != nil && s.source == h.server && !h.cut && !other.cut {
			s.source, s.heard = nil, d.now
		}
	}
	h.server = nil
}

// stop is SIGTERM: a primary lets its replicas catch up, and every server saves.
func (d *database) stop(h *host) {
	for _, follower := range d.followers(h) {
		d.stream(follower)
	}
	if s := h.server; s.primary || s.upstream != nil {
		h.disk.steppedDown = !s.primary
	}
	d.save(h)
	d.kill(h)
}

// preStop is the part of the hook that does not wait.
func (d *database) preStop(h *host) {
	h.disk.rested = h.disk.rested || d.persistence == Journal && h.server.source != nil
}

func (d *database) journals(h *host) bool { return d.persistence == Journal && !h.disk.rested }

func (d *database) save(h *host) {
	switch s := h.server; {
	case d.journals(h):
		h.disk.data, h.disk.history = s.data, ""
	case d.persistence != Ephemeral && s.placed:
		h.disk.data, h.disk.history = s.data, s.history
	}
}

func (d *database) journal(h *host) {
	if d.journals(h) {
		d.save(h)
	}
}

// followers returns the replicas that a server streams to now.
func (d *database) followers(h *host) []*host {
	var followers []*host
	for _, other := range d.hosts {
		if other.server != nil && other.server.source == h.server && !other.cut && !h.cut {
			followers = append(followers, other)
		}
	}
	return followers
}

func (d *database) isolated(h *host) bool {
	for _, other := range d.hosts {
		if s := other.server; s != nil && s.source == h.server && d.now.Sub(s.heard) <= engine.FenceAfter {
			return false
		}
	}
	return h.server.fenced && h.server.primary
}

// write reports whether the server acknowledged a write.
func (d *database) write(h *host) bool {
	s := h.server
	if s == nil || !s.primary || s.loading || d.isolated(h) {
		return false
	}
	s.data = &write{before: s.data, count: s.data.len() + 1}
	d.journal(h)
	return true
}

// step lets a server finish loading, connect, copy or catch up: whichever is next.
func (d *database) step(h *host) {
	s := h.server
	if s.loading {
		s.loading = false
		return
	}
	up := s.upstream
	if up == nil || h.cut || up.cut {
		return
	}
	// A parked server, and a replica that has no link, have nothing to give.
	if up.gone || up.server == nil || up.server.loading || up.server.parked || (!up.server.primary && up.server.source == nil) {
		if s.syncing = false; s.source != nil {
			s.source, s.heard = nil, d.now
		}
		return
	}
	from := up.server
	resumable := s.placed && (s.history == from.history || s.history == from.parent) && from.data.holds(s.data)
	if !resumable {
		if s.source, s.syncing = nil, !s.syncing; s.syncing {
			return
		}
		d.onFullSync(up, h)
		defer d.save(h)
	}
	s.source, s.syncing, s.streamed, s.placed = from, false, true, true
	d.stream(h)
}

func (d *database) stream(h *host) {
	s := h.server
	if s.history != s.source.history {
		s.parent = s.source.parent
	}
	s.data, s.history, s.heard = s.source.data, s.source.history, d.now
	d.journal(h)
}

// probe reports whether a running server is ready.
func (d *database) probe(h *host) bool {
	ready := !h.server.loading && (h.server.primary || h.server.source != nil)
	if ready && h.disk.rested {
		h.disk.rested = false
		d.save(h)
	}
	return ready
}

func (d *database) observe(h *host) engine.Server {
	switch {
	case h.cut:
		return engine.Server{Contact: engine.Unreachable, Error: "it cannot be reached"}
	case h.server == nil:
		return engine.Server{Contact: engine.Down}
	}
	s := h.server
	seen := engine.Server{
		Contact: engine.Answered, Process: s.process, Stamp: s.stamp, Memory: dataMemory, Primary: s.primary, Fenced: s.fenced, Isolated: s.fenced && d.isolated(h),
		Loading: s.loading, Keys: s.data.len(), History: s.history, Journaled: d.journals(h),
		SteppedDown: h.disk.steppedDown && !s.primary, Linked: s.source != nil, Streamed: s.streamed,
	}
	if s.placed {
		seen.Offset = s.data.len() + 1
	}
	if s.streamed {
		seen.Silence = d.now.Sub(s.heard)
	}
	if s.upstream != nil && !s.upstream.gone {
		seen.Upstream = s.upstream.id
	}
	for _, other := range d.hosts {
		// A primary is slow to drop a replica that has fallen silent.
		if s.primary && other.server != nil && other.server.source == s {
			seen.Followers = append(seen.Followers, other.id)
		}
	}
	return seen
}

// hostFinder finds a member's host as the operator last saw it, which may be gone by now.
type hostFinder func(engine.ID) *host

func (at hostFinder) reach(id engine.ID, use func(*host, *server) error) error {
	h := at(id)
	if h == nil || h.gone || h.cut || h.server == nil || h.server.loading {
		return fmt.Errorf("%s does not answer", id)
	}
	return use(h, h.server)
}

func (at hostFinder) reachProcess(id engine.ID, process string, use func(*host, *server) error) error {
	return at.reach(id, func(h *host, s *server) error {
		if s.process != process {
			return errors.New("it has restarted")
		}
		return use(h, s)
	})
}

func (at hostFinder) reachBoth(from, to engine.ID, use func(from, to *host) error) error {
	return at.reach(from, func(from *host, _ *server) error {
		return at.reach(to, func(to *host, _ *server) error { return use(from, to) })
	})
}

func (d *database) do(op engine.Op, at hostFinder) error {
	switch op := op.(type) {
	case engine.Promote:
		return at.reachProcess(op.Member, op.Process, func(_ *host, s *server) error {
			d.promote(s)
			return nil
		})
	case engine.Follow:
		return at.reach(op.Member, func(_ *host, s *server) error {
			d.follow(s, at(op.Primary))
			return nil
		})
	case engine.Handover:
		return at.reachBoth(op.From, op.To, d.handOver)
	case engine.Fence:
		return at.reach(op.Member, func(_ *host, s *server) error {
			s.fenced = op.On
			return nil
		})
	case engine.Configure:
		return at.reach(op.Member, func(_ *host, s *server) error { return s.configure(op) })
	case engine.Disconnect:
		return at.reach(op.Member, func(*host, *server) error { return nil })
	default:
		return fmt.Errorf("the model cannot %s", op)
	}
}

func (s *server) configure(op engine.Configure) error {
	settings := map[string][]string{}
	maps.Copy(settings, s.config.Settings)
	for name, values := range op.Settings {
		if flawIn(values...) != sound {
			return engine.ErrRefused
		}
		settings[name] = values
	}
	s.config.Settings, s.stamp = settings, op.Stamp
	return nil
}

func (d *database) promote(s *server) {
	if !s.primary {
		s.parent, s.history = s.history, d.newName()
		s.primary, s.placed, s.upstream, s.source, s.syncing, s.streamed = true, true, nil, nil, false, false
	}
}

func (d *database) follow(s *server, primary *host) {
	if s.source != nil {
		s.heard = d.now
	}
	s.primary, s.upstream, s.source, s.syncing = false, primary, nil, false
}

func (d *database) handOver(from, to *host) error {
	if to.server.primary {
		return nil
	}
	if !from.server.primary || to.server.source != from.server {
		return errors.New("it is not a replica of that primary")
	}
	d.stream(to)
	d.promote(to.server)
	d.follow(from.server, to)
	d.step(from)
	return nil
}
