package main

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// The states of a copy of a shard.
const (
	initializing = "INITIALIZING"
	available    = "AVAILABLE"
	leaving      = "LEAVING"
)

type placement struct {
	Instances     map[string]*instance `json:"instances"`
	ReplicaFactor int                  `json:"replicaFactor"`
	NumShards     int                  `json:"numShards"`
	IsSharded     bool                 `json:"isSharded"`
}

// instance has its fields in the real server's order.
type instance struct {
	ID             string  `json:"id"`
	IsolationGroup string  `json:"isolationGroup"`
	Zone           string  `json:"zone"`
	Weight         int     `json:"weight"`
	Endpoint       string  `json:"endpoint"`
	Shards         []shard `json:"shards"`
	Hostname       string  `json:"hostname"`
	Port           int     `json:"port"`
}

type shard struct {
	ID       int    `json:"id"`
	State    string `json:"state"`
	SourceID string `json:"sourceId"`
}

var errTooFewGroups = errors.New("not enough isolation groups to take shards, please make sure RF is less than number of isolation groups")

// state is empty where the instance has no copy of that shard.
func (i *instance) state(id int) string {
	for _, s := range i.shards() {
		if s.ID == id {
			return s.State
		}
	}
	return ""
}

func (i *instance) shards() []shard {
	if i == nil {
		return nil
	}
	return i.Shards
}

func (i *instance) load() (n int) {
	for _, s := range i.Shards {
		if s.State != leaving {
			n++
		}
	}
	return n
}

// byLoad returns the instances with the least loaded first.
func (p *placement) byLoad() []*instance {
	return slices.SortedFunc(maps.Values(p.Instances), func(a, b *instance) int {
		return cmp.Or(cmp.Compare(a.load(), b.load()), cmp.Compare(a.ID, b.ID))
	})
}

func (p *placement) owners(id int) []*instance {
	return slices.DeleteFunc(p.byLoad(), func(i *instance) bool { return i.state(id) == "" })
}

// fits reports whether a copy can go to an instance, from another or from none, with one copy at most in each group.
func (p *placement) fits(id int, from, to *instance) bool {
	return to != from && !slices.ContainsFunc(p.owners(id), func(owner *instance) bool {
		return owner != from && owner.IsolationGroup == to.IsolationGroup
	})
}

func move(id int, from, to *instance) {
	gained := shard{ID: id, State: initializing}
	if from != nil {
		gained.SourceID = from.ID
		from.Shards[slices.IndexFunc(from.Shards, func(s shard) bool { return s.ID == id })].State = leaving
	}
	to.Shards = append(to.Shards, gained)
}

// place gives a copy to the least loaded of the candidates that it fits.
func (p *placement) place(id int, from *instance, candidates []*instance) error {
	for _, to := range candidates {
		if p.fits(id, from, to) {
			move(id, from, to)
			return nil
		}
	}
	return errTooFewGroups
}

func newPlacement(shards, copies int, instances []*instance) (*placement, error) {
	p := &placement{Instances: map[string]*instance{}, ReplicaFactor: copies, NumShards: shards, IsSharded: true}
	for _, i := range instances {
		p.Instances[i.ID] = i
	}
	for n := range shards * copies {
		if err := p.place(n/copies, nil, p.byLoad()); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *placement) add(to *instance) error {
	if p.Instances[to.ID] != nil {
		return errors.New("no new instances found in the valid zone")
	}
	p.Instances[to.ID] = to
	for id := range p.NumShards {
		for _, from := range slices.Backward(p.owners(id)) {
			if from.load() > to.load()+1 && p.fits(id, from, to) {
				move(id, from, to)
				break
			}
		}
	}
	return nil
}

// remove moves an instance's shards to its successor, or to the others if that is nil.
func (p *placement) remove(id string, successor *instance) error {
	from := p.Instances[id]
	if from == nil {
		return refuse(http.StatusNotFound, "instance not found: %s", id)
	}
	candidates := p.byLoad
	if successor != nil {
		if p.Instances[successor.ID] != nil {
			return errors.New("the adding instance is already in the placement")
		}
		p.Instances[successor.ID] = successor
		candidates = func() []*instance { return []*instance{successor} }
	}
	for _, s := range from.Shards {
		if err := p.place(s.ID, from, candidates()); err != nil {
			return err
		}
	}
	if len(from.Shards) == 0 {
		delete(p.Instances, id)
	}
	return nil
}

// markAvailable ends the moves to an instance. A giver with no shards left drops out.
func (p *placement) markAvailable(to *instance) {
	for n, s := range to.shards() {
		if s.State != initializing {
			continue
		}
		to.Shards[n] = shard{ID: s.ID, State: available}
		if from := p.Instances[s.SourceID]; from != nil {
			from.Shards = slices.DeleteFunc(from.Shards, func(given shard) bool { return given.ID == s.ID })
			if len(from.Shards) == 0 {
				delete(p.Instances, from.ID)
			}
		}
	}
}

func (p *placement) atRest() error {
	var busy []string
	for _, i := range p.byLoad() {
		if slices.ContainsFunc(i.Shards, func(s shard) bool { return s.State != available }) {
			busy = append(busy, i.ID)
		}
	}
	if busy != nil {
		return refuse(http.StatusBadRequest, "instances do not have all shards available: %v", busy)
	}
	return nil
}
