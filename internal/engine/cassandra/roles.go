package cassandra

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/crypto/bcrypt"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// systemCopies is how many copies of the system keyspaces each datacenter has. A smaller one has a copy on every member.
const systemCopies = "3"

// clientPassword is empty where clients need none.
func clientPassword(at engine.Endpoint) engine.Password {
	return engine.Password(strings.TrimSuffix(at.Mounted[v1alpha1.PasswordKey], "\n"))
}

// significant returns the part of a password that bcrypt reads. The server ignores the rest, where Go's library refuses it.
func significant(password engine.Password) []byte {
	return []byte(password[:min(len(password), 72)])
}

// hasPassword reports whether the clients' role is known to have that password.
func (l *link) hasPassword(ctx context.Context, password engine.Password) bool {
	if password == "" || password == l.taken {
		return true
	}
	var hash string
	if l.session.Query("SELECT salted_hash FROM system_auth.roles WHERE role = ?", clientRole).ScanContext(ctx, &hash) != nil {
		return false
	}
	pair := [2]engine.Password{password, engine.Password(hash)}
	if pair == l.refused || bcrypt.CompareHashAndPassword([]byte(hash), significant(password)) != nil {
		l.refused = pair
		return false
	}
	l.taken = password
	return true
}

// putSuperuser sends only a hash, since statements reach the server's logs and errors.
func putSuperuser(ctx context.Context, session *gocql.Session, role string, password engine.Password) error {
	hash, err := bcrypt.GenerateFromPassword(significant(password), bcrypt.DefaultCost)
	if err != nil {
		return err
	}
	statement := "ALTER ROLE %s WITH HASHED PASSWORD = %s"
	var found string
	switch err := session.Query("SELECT role FROM system_auth.roles WHERE role = ?", role).ScanContext(ctx, &found); {
	case errors.Is(err, gocql.ErrNotFound):
		statement = "CREATE ROLE %s WITH HASHED PASSWORD = %s AND LOGIN = true AND SUPERUSER = true"
	case err != nil:
		return err
	}
	if err := session.Query(fmt.Sprintf(statement, literal(role), literal(string(hash)))).ExecContext(ctx); err != nil {
		return fmt.Errorf("set the password of %s: %s", role, strings.ReplaceAll(err.Error(), string(hash), "***"))
	}
	return nil
}

// admitOperator uses the clients' password to make the operator's role, which a ring that this cluster has not founded lacks.
func admitOperator(ctx context.Context, at engine.Endpoint, datacenter string) error {
	session, err := logIn(at, clientRole, string(clientPassword(at)))
	if err != nil {
		return fmt.Errorf("spec.auth: a new datacenter needs the password that %s has in the ring: %w", clientRole, err)
	}
	defer session.Close()
	return putSuperuser(ctx, session, operatorRole(datacenter), at.Password)
}

// replicateHere returns the statements that give a datacenter its copies of the system keyspaces.
// The one for system_auth is the last: in a new datacenter, nobody can log in between that and a repair.
func (k keyspaces) replicateHere(datacenter string, alone bool) (statements []string, err error) {
	for _, name := range systemKeyspaces {
		next := maps.Clone(k[name])
		switch {
		case next.strategy() == byRack && next[datacenter] != "":
			continue
		case next.strategy() == byRack:
		case alone:
			next = replication{"class": byRack}
		case name == authKeyspace:
			return nil, fmt.Errorf("%s must have %s, and be repaired, before another datacenter joins", name, byRack)
		default:
			continue
		}
		next[datacenter] = systemCopies
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(next)) {
			pairs = append(pairs, literal(key)+": "+literal(next[key]))
		}
		statements = append(statements, fmt.Sprintf("ALTER KEYSPACE %s WITH replication = {%s}", name, strings.Join(pairs, ", ")))
	}
	return statements, nil
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
