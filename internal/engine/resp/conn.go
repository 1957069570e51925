// Package resp is what the engines that speak Redis's protocol share: connections, replies to INFO,
// and settings as people write them in YAML.
package resp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	// OperatorUser is the ACL user of the operator and the probes.
	OperatorUser = "holdfast"
	// ReplyTimeout is how long a server has to answer a command.
	ReplyTimeout = time.Second
	dialTimeout  = time.Second
)

// Conn is one connection, never redialled: all that is sent on it reaches the same process.
type Conn struct {
	Client *redis.Client
	Socket net.Conn
}

// Dial connects as OperatorUser.
func Dial(ctx context.Context, at engine.Endpoint) (*Conn, error) {
	socket, err := at.Dial(ctx, dialTimeout)
	if err != nil {
		return nil, err
	}
	return Over(socket, OperatorUser, at.Password), nil
}

// Over logs in over a socket that is open.
func Over(socket net.Conn, user string, password engine.Password) *Conn {
	var once sync.Once
	return &Conn{Socket: socket, Client: redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			var first net.Conn
			if once.Do(func() { first = socket }); first == nil {
				return nil, errors.New("connection lost")
			}
			return first, nil
		},
		Username: user, Password: string(password), Protocol: 2, DisableIdentity: true,
		PoolSize: 1, PipelinePoolSize: -1, MaxRetries: -1, DialerRetries: 1,
		ReadTimeout: ReplyTimeout, WriteTimeout: ReplyTimeout, ContextTimeoutEnabled: true,
		ReadBufferSize: 4096, WriteBufferSize: 512,
	})}
}

// Close ends the connection.
func (c *Conn) Close() {
	_ = c.Client.Close()
	_ = c.Socket.Close()
}

// Do sends commands in turn, up to the first that fails.
func (c *Conn) Do(ctx context.Context, commands ...[]any) error {
	for _, command := range commands {
		if err := c.Client.Do(ctx, command...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// Pipe sends commands in one write, and returns the first error.
func (c *Conn) Pipe(ctx context.Context, commands ...[]any) error {
	pipeline := c.Client.Pipeline()
	for _, command := range commands {
		pipeline.Do(ctx, command...)
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// With lends out a connection to a member.
func With(ctx context.Context, at engine.Endpoints, id engine.ID, use func(*Conn) error) error {
	endpoint, known := at.Members[id]
	if !known {
		return fmt.Errorf("%s has no address", id)
	}
	c, err := Dial(ctx, endpoint)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

// Observe has ask question every member at once, and says how far it got with those that did not answer.
func Observe(ctx context.Context, at engine.Endpoints, ask func(engine.ID, *Conn) (engine.Server, error)) map[engine.ID]engine.Server {
	var (
		servers = make(map[engine.ID]engine.Server, len(at.Members))
		lock    sync.Mutex
		asking  sync.WaitGroup
	)
	for id, endpoint := range at.Members {
		asking.Go(func() {
			server := observe(ctx, endpoint, func(c *Conn) (engine.Server, error) { return ask(id, c) })
			lock.Lock()
			defer lock.Unlock()
			servers[id] = server
		})
	}
	asking.Wait()
	return servers
}

func observe(ctx context.Context, endpoint engine.Endpoint, ask func(*Conn) (engine.Server, error)) engine.Server {
	c, err := Dial(ctx, endpoint)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return engine.Server{Contact: engine.Down, Error: "connection refused"}
	case errors.Is(err, engine.ErrHandshake):
		return engine.Server{Contact: engine.Silent, Error: steadyText(err)}
	case err != nil:
		return engine.Server{Contact: engine.Unreachable, Error: "it cannot be reached"}
	}
	defer c.Close()
	server, err := ask(c)
	if err != nil {
		return engine.Server{Contact: engine.Silent, Error: steadyText(err)}
	}
	return server
}

// steadyText leaves out the local port of a network error, which would change status at every attempt.
func steadyText(err error) string {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err.Error()
	}
	return err.Error()
}
