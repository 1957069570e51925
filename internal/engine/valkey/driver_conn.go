package valkey

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	dialTimeout  = time.Second
	replyTimeout = time.Second
)

// conn is one connection, never redialled: all that is sent on it reaches the same process.
type conn struct {
	client *redis.Client
	socket net.Conn
}

func dial(ctx context.Context, at engine.Endpoint) (*conn, error) {
	socket, err := at.Dial(ctx, dialTimeout)
	if err != nil {
		return nil, err
	}
	var once sync.Once
	return &conn{socket: socket, client: redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			var first net.Conn
			if once.Do(func() { first = socket }); first == nil {
				return nil, errors.New("connection lost")
			}
			return first, nil
		},
		Username: operatorUser, Password: string(at.Password), Protocol: 2, DisableIdentity: true,
		PoolSize: 1, PipelinePoolSize: -1, MaxRetries: -1, DialerRetries: 1,
		ReadTimeout: replyTimeout, WriteTimeout: replyTimeout, ContextTimeoutEnabled: true,
		ReadBufferSize: 4096, WriteBufferSize: 512,
	})}, nil
}

func (c *conn) close() {
	_ = c.client.Close()
	_ = c.socket.Close()
}

// do sends commands in turn, up to the first that fails.
func (c *conn) do(ctx context.Context, commands ...[]any) error {
	for _, command := range commands {
		if err := c.client.Do(ctx, command...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// info also holds the setting that carries the stamp.
func (c *conn) info(ctx context.Context) (info, error) {
	commands := c.client.Pipeline()
	text := commands.Info(ctx, "server", "memory", "persistence", "replication", "keyspace")
	stamp := commands.ConfigGet(ctx, stampSetting)
	_, err := commands.Exec(ctx)
	fields := parseInfo(text.Val())
	maps.Copy(fields, stamp.Val())
	return fields, err
}

// requestAck makes a replica report its offset to its primary now, where it would otherwise take up to a second.
// The command gets no reply, so it goes around the client, which would wait for one.
func (c *conn) requestAck() error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	_, err := c.socket.Write([]byte("REPLCONF GETACK *\r\n"))
	return err
}

// steadyText leaves out the local port of a network error, which would change status at every attempt.
func steadyText(err error) string {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err.Error()
	}
	return err.Error()
}
