package valkey

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// tapSetting is 0 on a server that is set up to follow an origin. That also keeps the origin's Sentinels from promoting it.
	tapSetting = "replica-priority"
	// latchUser is a user that no origin has. The server's log names no user, but the origin's ACL LOG does.
	latchUser = "holdfast-waits-for-its-operator"
)

var _ engine.Importer = Driver{}

// ObserveOrigin implements engine.Importer.
func (Driver) ObserveOrigin(ctx context.Context, at engine.Endpoints) engine.Origin {
	ctx, cancel := context.WithTimeout(ctx, 2*resp.ReplyTimeout)
	defer cancel()
	origin := engine.Origin{Name: net.JoinHostPort(at.Origin.Host, originPort(at.Origin))}
	fields, err := askOrigin(ctx, at.Origin)
	switch mode := cmp.Or(fields["server_mode"], fields["redis_mode"]); {
	case err != nil:
		origin.Error, origin.Lasting = describeFailure(err, at.Origin.Password)
	case mode == "cluster" || mode == "sentinel":
		origin.Error, origin.Lasting = "it runs in "+mode+" mode, and only the primary of an unsharded database can be followed", true
	case fields["loading"] == "1":
		origin.Error = "it is loading its data"
	case !fields.primary() && fields["master_link_status"] != "up":
		origin.Error = "it is no primary, and has no link to one"
	default:
		itself := fields.server(engine.Endpoints{})
		origin.Keys, origin.History, origin.Offset = itself.Keys, itself.History, itself.Offset
		origin.Unreadable = unreadable(ctx, at, fields.release())
	}
	return origin
}

func originPort(origin *engine.OriginEndpoint) string {
	return strconv.Itoa(int(cmp.Or(origin.Port, Port)))
}

func askOrigin(ctx context.Context, origin *engine.OriginEndpoint) (info, error) {
	socket, err := dialOrigin(ctx, origin)
	if err != nil {
		return nil, err
	}
	if origin.TLS != nil {
		secured := tls.Client(socket, origin.TLS)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", engine.ErrHandshake, err), socket.Close())
		}
		socket = secured
	}
	c := resp.Over(socket, origin.Username, origin.Password)
	defer c.Close()
	// Old servers take one section at most, and the default ones hold all that is needed.
	text, err := c.Client.Info(ctx).Result()
	return parseInfo(text), err
}

// dialOrigin finds the host that a member would, though the operator's own search path is that of another namespace.
func dialOrigin(ctx context.Context, origin *engine.OriginEndpoint) (socket net.Conn, err error) {
	dialer := net.Dialer{Timeout: resp.ReplyTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !engine.MayBeOrigin(to.Addr()) {
			return errors.New("its name leads to an address at which no database can be")
		}
		return nil
	}}
	for _, host := range searchPath(origin.Host, origin.Namespace) {
		socket, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, originPort(origin)))
		if _, unknown := errors.AsType[*net.DNSError](err); !unknown {
			break
		}
	}
	return socket, err
}

func searchPath(host, namespace string) []string {
	if _, err := netip.ParseAddr(host); err == nil || strings.HasSuffix(host, ".") {
		return []string{host}
	}
	// The usual domain is spelled out for an operator that runs outside the cluster.
	local := host + "." + namespace + ".svc"
	path := []string{local, local + ".cluster.local."}
	if strings.Contains(host, ".") { // a bare name would lead to a Service beside the operator
		path = append(path, host, strings.TrimSuffix(host, ".svc")+".svc.cluster.local.")
	}
	return path
}

// describeFailure quotes no more of a stranger's reply than the opening of an error, which may go on to echo the password.
func describeFailure(err error, password engine.Password) (text string, lasting bool) {
	const longest = 200
	if _, unknown := errors.AsType[*net.DNSError](err); unknown {
		return "the operator cannot resolve its name", false
	}
	if failed, is := errors.AsType[*net.OpError](err); is {
		return "the operator cannot reach it: " + failed.Err.Error(), false
	}
	if errors.Is(err, engine.ErrHandshake) {
		return err.Error(), false
	}
	if _, replied := errors.AsType[redis.Error](err); !replied {
		return "it gives the operator no reply that Valkey or Redis would; check its port, and whether it expects TLS", false
	}
	text = err.Error()
	if password != "" {
		text = strings.ReplaceAll(text, string(password), "***")
	}
	text, _, _ = strings.Cut(text, ", with args")
	code, _, _ := strings.Cut(text, " ")
	lasting = slices.Contains([]string{"WRONGPASS", "NOAUTH", "NOPERM", "DENIED"}, code) || strings.Contains(text, "password")
	return "it says: " + strings.ToValidUTF8(text[:min(len(text), longest)], ""), lasting
}

// release is a server's make and version.
type release struct {
	name         string
	major, minor int
}

func (r release) String() string { return fmt.Sprintf("%s %d.%d", r.name, r.major, r.minor) }

func (r release) before(major, minor int) bool {
	return r.major < major || r.major == major && r.minor < minor
}

func (i info) release() release {
	r, version := release{name: "Redis"}, i["redis_version"]
	if own, isValkey := i["valkey_version"]; isValkey {
		r.name, version = "Valkey", own
	}
	_, _ = fmt.Sscanf(version, "%d.%d", &r.major, &r.minor) // a version that cannot be read bars nothing
	return r
}

// unreadable names the members that would fail to load the origin's snapshot, and have it fork for another, for ever.
// The two makes share the format of Redis 7.2, and Valkey falls back to that for a replica that is not its own.
func unreadable(ctx context.Context, at engine.Endpoints, origin release) map[engine.ID]string {
	if origin.name != "Redis" || origin.before(7, 4) {
		return nil
	}
	var (
		reasons = map[engine.ID]string{}
		lock    sync.Mutex
	)
	resp.Observe(ctx, at, func(id engine.ID, c *resp.Conn) (engine.Server, error) {
		fields, err := (&conn{c}).info(ctx)
		its, relaxed := fields.release(), slices.Equal(at.Members[id].Config.Settings["rdb-version-check"], []string{"relaxed"})
		if err == nil && (its.name == "Valkey" && !relaxed || its.name == "Redis" && its.before(origin.major, origin.minor)) {
			lock.Lock()
			defer lock.Unlock()
			reasons[id] = fmt.Sprintf("it is %s, whose RDB format the %s of %s cannot load; that takes %[1]s or later", origin, its, id)
		}
		return engine.Server{}, err
	})
	return reasons
}

func (i info) tapped() bool { return i[tapSetting] == "0" }

// tap reads how the server is linked to the origin.
func (c *conn) tap(ctx context.Context, fields info, origin *engine.OriginEndpoint) (engine.Tap, error) {
	switch {
	case !fields.tapped():
		return engine.NoTap, nil
	case origin == nil || !strings.EqualFold(fields["master_host"], origin.Host) || fields["master_port"] != originPort(origin):
		return engine.StaleTap, nil
	}
	login := redis.NewMapStringStringCmd(ctx, "CONFIG", "GET", "masteruser", "masterauth", "tls-replication")
	switch err := c.Client.Process(ctx, login); {
	case login.Val()["masteruser"] == latchUser:
		return engine.Latched, err
	case login.Val()["masteruser"] == origin.Username && login.Val()["masterauth"] == string(origin.Password) &&
		login.Val()["tls-replication"] == yesOrNo(origin.TLS != nil):
		return engine.Open, err
	default:
		return engine.StaleTap, err
	}
}

// openTap parks the server while its password changes, so that neither password is ever sent to the other's host.
// A parked server keeps its place in the stream.
func (c *conn) openTap(ctx context.Context, self engine.Endpoint, origin *engine.OriginEndpoint) error {
	fields, err := c.info(ctx)
	switch {
	case err != nil:
		return err
	case origin == nil:
		return errors.New("there is no outside primary")
	case fields.primary():
		return errors.New("it is a primary, and may have writes of its own")
	}
	return c.Do(ctx, announce(self), []any{"REPLICAOF", "127.0.0.1", 0},
		[]any{"CONFIG", "SET", tapSetting, 0, "replica-announced", "no", "tls-replication", yesOrNo(origin.TLS != nil),
			"masteruser", origin.Username, "masterauth", string(origin.Password)},
		[]any{"REPLICAOF", origin.Host, originPort(origin)})
}

// latchTap has the origin refuse the server's next connection. It also takes the origin's password out of the server.
func (c *conn) latchTap(ctx context.Context) error {
	fields, err := c.info(ctx)
	if err != nil || !fields.tapped() {
		return err
	}
	return c.Do(ctx, []any{"CONFIG", "SET", "masteruser", latchUser, "masterauth", latchUser})
}

// replicaOf sends REPLICAOF. A server that was set up for an origin gets the operator's login back in the same step,
// so that it never offers that to the origin, nor is left following a member without it.
func (c *conn) replicaOf(ctx context.Context, fields info, self engine.Endpoint, command []any) error {
	if !fields.tapped() {
		return c.Do(ctx, command)
	}
	_, err := c.Client.TxPipelined(ctx, func(commands redis.Pipeliner) error {
		commands.Do(ctx, command...)
		commands.Do(ctx, "CONFIG", "SET", tapSetting, 100, "replica-announced", "yes", "tls-replication", yesOrNo(self.TLS != nil),
			"masteruser", resp.OperatorUser, "masterauth", string(self.Password))
		return nil
	})
	return err
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
