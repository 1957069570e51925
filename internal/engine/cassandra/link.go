package cassandra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"holdfast.dev/holdfast/internal/engine"
)

// notesLifetime spaces out the commands that are run in a pod whose notes may change.
const notesLifetime = time.Second

// link is what the driver keeps of one pod between looks. A login costs the server a bcrypt and a command costs
// the kubelet a process, so a member at rest gets neither. Losing a link loses nothing.
type link struct {
	// turn is held by whoever uses the rest. A look that outlasts its caller keeps it to the end, and so serves the next.
	turn chan struct{}

	session *gocql.Session
	last    *testimony
	notes   notes
	noted   time.Time
	// taken is the clients' password that the database was seen to have.
	taken engine.Password
	// refused is the clients' password and the stored hash that were last found not to match.
	refused [2]engine.Password
}

// sighting is one look at a member.
type sighting struct {
	notes notes
	// testimony is nil where the member could not be questioned, and err says why.
	*testimony
	err error
	// passwordTaken is true where clients can log in with the password of their Secret.
	passwordTaken bool
}

// use runs f in its turn, and waits for it as long as ctx allows.
func use[T any](ctx context.Context, l *link, f func(context.Context) T) (result T, err error) {
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return result, ctx.Err()
	}
	done := make(chan T, 1)
	go func() {
		defer func() { <-l.turn }()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loginTimeout)
		defer cancel()
		done <- f(ctx)
	}()
	select {
	case result = <-done:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// look asks over CQL first, so that the notes are never older than the process that answered.
func (l *link) look(ctx context.Context, at engine.Endpoint, datacenter string) (s sighting) {
	if s.testimony, s.err = l.question(ctx, at, datacenter); s.err == nil {
		s.passwordTaken = l.hasPassword(ctx, clientPassword(at))
	}
	if l.notes == nil || (s.err != nil || !l.notes.settled()) && time.Since(l.noted) > notesLifetime {
		text, err := run(ctx, at, "notes")
		if l.notes = nil; err == nil {
			l.notes, err = parseNotes(text)
		}
		if l.noted = time.Now(); err != nil {
			return sighting{err: errors.Join(s.err, fmt.Errorf("read its notes: %w", err))}
		}
	}
	s.notes = l.notes
	return s
}

func (l *link) question(ctx context.Context, at engine.Endpoint, datacenter string) (t *testimony, err error) {
	if l.session == nil {
		if err := knock(ctx, at); err != nil {
			return nil, err
		}
		if l.session, err = logIn(at, operatorRole(datacenter), string(at.Password)); err != nil {
			return nil, err
		}
		l.notes = nil
	}
	if t, err = question(ctx, l.session, l.last); err != nil {
		// Logging in again would only add to the load of a server that answers with errors.
		if _, answered := errors.AsType[gocql.RequestError](err); !answered {
			l.close()
		}
		return nil, err
	}
	l.last = t
	return t, nil
}

func (l *link) close() {
	if l.session != nil {
		l.session.Close()
	}
	l.session, l.last, l.notes = nil, nil, nil
}

var remote = bash("", "remote")

// run calls a function of scripts/remote.sh in a pod.
func run(ctx context.Context, at engine.Endpoint, call ...string) (string, error) {
	return at.Exec(ctx, slices.Concat(remote, []string{"holdfast", at.Address.Addr().String()}, call))
}
