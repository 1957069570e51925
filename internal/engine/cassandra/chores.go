package cassandra

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// chore is work that follows from a member's state. Its id is that of its work in the pod.
type chore struct {
	id      engine.JobID
	name    string
	urgency engine.Urgency
}

var (
	choreSettleIn = chore{"settle-in", "replicate the system keyspaces", engine.AtOnce}
	chorePassword = chore{"password", "set the clients' password", engine.AtOnce}
	choreLeave    = chore{"leave", "finish its decommission", engine.AtOnce}
	// A replacement streams each range from one replica, which may have missed a write that the lost node had acknowledged.
	choreRepair = chore{"repair", "repair the data that it has taken over", engine.WhenWhole}
	choreReload = chore{"reload", "load the new certificate", engine.WhenIdle}
	choreClean  = chore{"clean", "drop the data that new members have taken", engine.WhenIdle}
)

// chores lists what a member has to do, or is doing.
func (s sighting) chores(at engine.Endpoint, phase engine.Phase) (chores []engine.Chore) {
	serves, last := s.testimony != nil && phase == engine.Normal, s.notes.work(noteChore)
	for _, c := range []struct {
		chore
		due bool
	}{
		{choreSettleIn, s.notes.has(notePioneer) && s.notes.has(noteServing)},
		{choreLeave, phase == engine.Leaving && !s.leaving()},
		{chorePassword, serves && !s.passwordTaken && s.keepsPassword()},
		{choreRepair, serves && s.notes.has(noteUnrepaired)},
		{choreReload, serves && !s.servesMounted(at)},
		{choreClean, serves && s.hasNewcomer()},
	} {
		if !c.due {
			continue
		}
		if last.ID == c.id && last.State == engine.JobFailed {
			c.name += "; the last try failed: " + last.Message
		}
		// The pod does one at a time.
		chores = append(chores, engine.Chore{Name: c.name, Urgency: c.urgency, Running: c.chore != chorePassword && s.notes.atWork(noteChore)})
	}
	return chores
}

// leaving reports whether nodetool is at work on a decommission.
func (s sighting) leaving() bool {
	return s.notes.atWork(noteChore) && s.notes.work(noteChore).ID == choreLeave.id
}

// keepsPassword is true in one datacenter only, or two with different Secrets would undo each other's work for ever.
func (t *testimony) keepsPassword() bool {
	datacenters := t.keyspaces[authKeyspace].datacenters()
	return len(datacenters) > 0 && datacenters[0] == t.datacenter
}

// neighbours are the other nodes of the datacenter that have their share of the data.
func (t *testimony) neighbours() (nodes []string) {
	for _, node := range slices.Sorted(maps.Keys(t.gossip)) {
		if r := t.gossip[node]; node != t.self && r.datacenter == t.datacenter && r.phase() == engine.Normal {
			nodes = append(nodes, string(node))
		}
	}
	return nodes
}

func (s sighting) hasNewcomer() bool {
	return slices.ContainsFunc(s.neighbours(), func(node string) bool { return !strings.Contains(s.notes[noteCleanedFor], node) })
}

// digest is that which write_keystore of scripts/keystore.sh takes.
func digest(files engine.Mounted) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(files[v1alpha1.CertificateKey]+files[v1alpha1.PrivateKeyKey]+files[v1alpha1.CAKey])))
}

func (s sighting) servesMounted(at engine.Endpoint) bool {
	return at.TLS == nil || s.notes[noteServed] == digest(at.Mounted)
}

func (s sighting) uptake(at engine.Endpoint) engine.Uptake {
	uptake := engine.Uptake{Known: true, Behind: !s.passwordTaken || !s.servesMounted(at)}
	if at.Mounted[v1alpha1.PreviousPasswordKey] != "" {
		uptake.Refused, uptake.Why = v1alpha1.PreviousPasswordKey, "a role of Cassandra has only one password"
	}
	return uptake
}

// settle does a chore, or starts it.
func (l *link) settle(ctx context.Context, at engine.Endpoint, datacenter, name string) error {
	is := func(c chore) bool { return strings.HasPrefix(name, c.name) }
	switch {
	case is(choreSettleIn):
		return l.settleIn(ctx, at, datacenter)
	case is(choreLeave):
		return choreLeave.start(ctx, at, "leave")
	case is(choreRepair):
		return choreRepair.start(ctx, at, "repair")
	case is(choreReload):
		return choreReload.start(ctx, at, "reload", digest(at.Mounted))
	}
	t, err := l.question(ctx, at, datacenter)
	switch {
	case err != nil:
		return err
	case is(chorePassword):
		return putSuperuser(ctx, l.session, clientRole, clientPassword(at))
	case is(choreClean):
		return choreClean.start(ctx, at, "clean", strings.Join(t.neighbours(), " "))
	default:
		return fmt.Errorf("there is no chore %q", name)
	}
}

func (c chore) start(ctx context.Context, at engine.Endpoint, call ...string) error {
	_, err := run(ctx, at, append([]string{"start", string(noteChore), string(c.id)}, call...)...)
	return err
}

// settleIn is done by the first member of a datacenter, before any other joins. Those then stream the roles like any data.
func (l *link) settleIn(ctx context.Context, at engine.Endpoint, datacenter string) error {
	t, err := l.question(ctx, at, datacenter)
	if err != nil && !errors.Is(err, errPortClosed) && clientPassword(at) != "" {
		if err := admitOperator(ctx, at, datacenter); err != nil {
			return err
		}
		t, err = l.question(ctx, at, datacenter)
	}
	if err != nil {
		return err
	}
	alone := len(t.gossip) == 1
	statements, err := t.keyspaces.replicateHere(datacenter, alone)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := l.session.Query(statement).ExecContext(ctx); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	if alone {
		return choreSettleIn.start(ctx, at, "settle_in")
	}
	return choreSettleIn.start(ctx, at, "settle_in", "fetch")
}

// admitOperator uses the clients' password to make the operator's role, which a ring that this cluster has not founded lacks.
func admitOperator(ctx context.Context, at engine.Endpoint, datacenter string) error {
	session, err := logIn(at, clientRole, string(clientPassword(at)))
	if err != nil {
		// An earlier try may have got as far as giving this member an empty copy of the roles.
		return errors.Join(err, choreSettleIn.start(ctx, at, "seek_roles"))
	}
	defer session.Close()
	return putSuperuser(ctx, session, operatorRole(datacenter), at.Password)
}
