package cassandra

import (
	"context"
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

// putSuperuser writes the role's row itself: CREATE ROLE fails halfway in a datacenter that has no copy of the roles yet.
func putSuperuser(ctx context.Context, session *gocql.Session, role string, password engine.Password) error {
	hash, err := bcrypt.GenerateFromPassword(significant(password), bcrypt.DefaultCost)
	if err == nil {
		err = session.Query("INSERT INTO system_auth.roles (role, salted_hash, can_login, is_superuser) VALUES (?, ?, true, true)",
			role, string(hash)).ExecContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("set the password of %s: %w", role, err)
	}
	return nil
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
