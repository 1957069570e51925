package valkey

import (
	"context"
	"errors"
	"maps"
	"time"

	"holdfast.dev/holdfast/internal/engine/resp"
)

// conn is a connection to a Valkey or Redis server.
type conn struct{ *resp.Conn }

// info also holds the settings that carry the stamp and mark a tap.
func (c *conn) info(ctx context.Context) (info, error) {
	commands := c.Client.Pipeline()
	text := commands.Info(ctx, "server", "memory", "persistence", "replication", "keyspace")
	stamp, tap := commands.ConfigGet(ctx, stampSetting), commands.ConfigGet(ctx, tapSetting)
	_, err := commands.Exec(ctx)
	fields := parseInfo(text.Val())
	maps.Copy(fields, stamp.Val())
	maps.Copy(fields, tap.Val())
	return fields, err
}

// infoOf fails if the server has restarted since it was seen as that process.
func (c *conn) infoOf(ctx context.Context, process string) (info, error) {
	fields, err := c.info(ctx)
	if err == nil && fields["run_id"] != process {
		return nil, errors.New("it has restarted since it was chosen")
	}
	return fields, err
}

// requestAck makes a replica report its offset to its primary now, where it would otherwise take up to a second.
// The command gets no reply, so it goes around the client, which would wait for one.
func (c *conn) requestAck() error {
	if err := c.Socket.SetWriteDeadline(time.Now().Add(resp.ReplyTimeout)); err != nil {
		return err
	}
	_, err := c.Socket.Write([]byte("REPLCONF GETACK *\r\n"))
	return err
}
