package cassandra

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	dialTimeout = time.Second
	// loginTimeout is long, since a server that has just started takes seconds over its first bcrypt.
	loginTimeout = 15 * time.Second
)

// errPortClosed means that nothing accepted a connection.
var errPortClosed = errors.New("its CQL port is closed")

// dialer leads to one member, whichever the library asks for.
type dialer struct {
	at engine.Endpoint
	// spent keeps the library from connecting again by itself: by then, another pod may have the address.
	spent atomic.Bool
}

func (d *dialer) DialHost(ctx context.Context, _ *gocql.HostInfo) (*gocql.DialedHost, error) {
	if d.spent.Load() {
		return nil, errors.New("the connection was lost")
	}
	conn, err := d.at.Dial(ctx, loginTimeout)
	return &gocql.DialedHost{Conn: conn, DisableCoalesce: true}, err
}

// knock tells a closed port from a failed login, which the library's errors do not.
func knock(ctx context.Context, at engine.Endpoint) error {
	conn, err := engine.Endpoint{Address: at.Address}.Dial(ctx, dialTimeout)
	if err != nil {
		return fmt.Errorf("%w: %w", errPortClosed, err)
	}
	return conn.Close()
}

// logIn returns a session with one member. A server without authentication asks for no password.
func logIn(at engine.Endpoint, role, password string) (*gocql.Session, error) {
	dial := &dialer{at: at}
	defer dial.spent.Store(true)
	config := gocql.NewCluster(at.Address.String())
	config.HostDialer, config.Authenticator = dial, gocql.PasswordAuthenticator{Username: role, Password: password}
	config.ProtoVersion, config.NumConns, config.Consistency = 4, 1, gocql.One
	config.ConnectTimeout, config.Timeout, config.MaxWaitSchemaAgreement = loginTimeout, loginTimeout, time.Second
	config.ReconnectInterval, config.ReconnectionPolicy = 0, &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
	config.DisableInitialHostLookup, config.Metadata.CacheMode = true, gocql.Disabled
	config.Events.DisableNodeStatusEvents, config.Events.DisableTopologyEvents, config.Events.DisableSchemaEvents = true, true, true
	config.HostFilter = gocql.HostFilterFunc(func(host *gocql.HostInfo) bool { return host.ConnectAddress().Equal(at.Address.Addr().AsSlice()) })
	session, err := config.CreateSession()
	if err != nil {
		return nil, fmt.Errorf("log in as %s: %w", role, err)
	}
	return session, nil
}

// testimony is what a member says over CQL.
type testimony struct {
	self                        engine.NodeID
	datacenter, release, schema string
	gossip                      map[engine.NodeID]rumour
	hints                       []engine.NodeID
	keyspaces                   keyspaces
}

// question reads a member's testimony. It takes the keyspaces from the last one, unless the schema has changed.
func question(ctx context.Context, session *gocql.Session, last *testimony) (*testimony, error) {
	t := &testimony{}
	err := session.Query("SELECT host_id, data_center, release_version, schema_version FROM system.local WHERE key = 'local'").
		ScanContext(ctx, (*string)(&t.self), &t.datacenter, &t.release, &t.schema)
	if err != nil {
		return nil, fmt.Errorf("read system.local: %w", err)
	}

	var rumours []rumour
	var r rumour
	err = each(ctx, session, "system_views.gossip_info", "host_id, address, dc, rack, status_with_port, generation, heartbeat",
		func() { rumours = append(rumours, r) }, (*string)(&r.node), &r.address, &r.datacenter, &r.rack, &r.status, &r.generation, &r.heartbeat)
	if err != nil {
		return nil, err
	}
	if t.gossip = newest(rumours); t.gossip[t.self].node == "" {
		return nil, errors.New("its gossip does not list itself")
	}

	var node string
	if err := each(ctx, session, "system_views.pending_hints", "host_id", func() { t.hints = append(t.hints, engine.NodeID(node)) }, &node); err != nil {
		return nil, err
	}
	if last != nil && last.schema == t.schema {
		t.keyspaces = last.keyspaces
		return t, nil
	}
	t.keyspaces, err = readKeyspaces(ctx, session)
	return t, err
}

func readKeyspaces(ctx context.Context, session *gocql.Session) (keyspaces, error) {
	all := keyspaces{}
	var name string
	var its map[string]string
	return all, each(ctx, session, "system_schema.keyspaces", "keyspace_name, replication", func() { all[name], its = its, nil }, &name, &its)
}

// each scans every row of a table into the same variables, and calls take after each.
func each(ctx context.Context, session *gocql.Session, table, columns string, take func(), into ...any) error {
	rows := session.Query("SELECT " + columns + " FROM " + table).IterContext(ctx)
	for rows.Scan(into...) {
		take()
	}
	if err := rows.Close(); err != nil {
		return fmt.Errorf("read %s: %w", table, err)
	}
	return nil
}
