package sim

// These are the promises about keys and slots, which only a sharded cluster has.

// reading: a key is found as it was last written, wherever its slot has got to.
// In a fault it may be out of sight for a while, as when the sender of its slot has failed over.
func (p *promises) reading(w *World, k key, at *host) {
	if found := at.server.data.version(k); found < p.versions[k] && !p.faulty {
		p.breaks(w, "%s serves version %d of a key in slot %d, and %d was acknowledged", at.id, found, k.slot(), p.versions[k])
	}
}

func (p *promises) wrote(w *World, k key, by *host) {
	if p.acknowledged(w, by); !p.faulty {
		p.versions[k] = by.server.data.version(k)
	}
}

func (p *promises) migrated(w *World, k key, from, to *host) {
	p.acknowledged(w, from)
	if p.acknowledged(w, to); p.safe[w.seat(to.id).group.index] != to.server.data {
		p.versions[k] = 0 // it went to a deposed primary
	}
}

// ended: every key can be read, once all is over.
func (p *promises) ended(w *World) {
	if w.shards == nil || p.broken != nil {
		return
	}
	p.faulty = false
	for k := range keyCount {
		if h := w.shards.locate(w.db.hosts[0], k); h == nil {
			p.breaks(w, "nobody serves slot %d", k.slot())
		} else {
			p.reading(w, k, h)
		}
	}
}

// leaving: no member leaves while it has slots.
func (p *promises) leaving(w *World, s *seat) {
	n := s.node()
	if n == nil {
		return
	}
	slots := n.slots
	for i := range w.seats {
		if other := w.seats[i].node(); other != nil && other.epoch > n.epoch {
			slots = slots.Minus(other.slots)
		}
	}
	if len(slots) > 0 {
		p.breaks(w, "%s leaves, and has the slots %s", s.id, slots)
	}
}

// takingOver gives up the writes of a primary that is back just too late to stop the election of a replica.
func (p *promises) takingOver(w *World, heir *seat) {
	if p.faulty && w.primary(heir.group) != nil && heir.server().streamed {
		p.keepOnly(heir.group, heir.server().data)
	}
}

// stopping allows for a primary that ends with slots in transit and no handover, which is as a crash to its replicas.
func (p *promises) stopping(s *seat) {
	if n := s.node(); n != nil && len(n.sending)+len(n.receiving) > 0 && s.group.set != nil && s.group.set.Replicas > 1 {
		p.faulty = true
	}
}
