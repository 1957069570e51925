package dragonfly

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// report is all that a server is asked about itself.
type report struct {
	resp.Info
	stamp engine.Stamp
	// users holds the words of each user's rules.
	users map[string][]string
}

func (c conn) report(ctx context.Context) (report, error) {
	commands := c.Client.Pipeline()
	info := commands.Info(ctx, "server", "memory", "persistence", "replication", "keyspace")
	stamp, users := commands.ConfigGet(ctx, stampFlag), commands.ACLList(ctx)
	if _, err := commands.Exec(ctx); err != nil {
		return report{}, err
	}
	r := parseReport(info.Val(), users.Val())
	if r.stamp = engine.Stamp(stamp.Val()[stampFlag]); r.Info["role"] == "" {
		return report{}, errors.New("its reply to INFO names no role")
	}
	return r, nil
}

func parseReport(info string, users []string) report {
	r := report{Info: resp.ParseInfo(info), users: map[string][]string{}}
	for _, line := range users {
		if words := strings.Fields(line); len(words) > 2 {
			r.users[words[1]] = words[2:]
		}
	}
	return r
}

func (r report) open() bool      { return slices.Contains(r.users[replicaUser], "on") }
func (r report) primary() bool   { return r.Info["role"] == "master" && r.open() }
func (r report) connected() bool { return r.Info["master_link_status"] == "up" }

// process is the id of a primary or a parked server, which each process draws anew. A replica shows only
// that of its upstream. That will do, since it would restart parked.
func (r report) process() string { return r.Info["master_replid"] }

func (r report) upstream(at engine.Endpoints) engine.ID {
	return resp.MemberAt(at, r.Info["master_host"], r.Info["master_port"])
}

func (r report) server(at engine.Endpoints) engine.Server {
	s := engine.Server{
		Contact:     engine.Answered,
		Process:     r.process(),
		Release:     "Dragonfly " + strings.TrimPrefix(r.Info["dragonfly_version"], "df-"),
		Stamp:       r.stamp,
		Memory:      r.Number("used_memory"),
		Primary:     r.primary(),
		CannotFence: true,
		Loading:     r.Info["loading"] == "1",
		Transfer:    r.transfer(),
		Keys:        r.Keys(),
		History:     r.Info["master_replid"],
		SteppedDown: r.users[steppedDownUser] != nil,
	}
	if s.Primary {
		s.Followers = r.Followers(at)
		return s
	}
	// A link is "up" from the moment that it connects. Only an offset proves a whole copy.
	if _, whole := r.Info["slave_repl_offset"]; whole && !s.Loading {
		s.Streamed, s.Offset = true, r.Number("slave_repl_offset")
		s.Silence = time.Duration(r.Number("master_last_io_seconds_ago")) * time.Second
	}
	// A replica that is not open was left halfway through a Follow, and needs another.
	if r.open() {
		s.Upstream, s.Linked = r.upstream(at), s.Streamed && r.connected()
	}
	return s
}

// correct adds to a replica's own account what only its primary can tell.
func (r report) correct(replica engine.Server, its engine.Endpoint) engine.Server {
	if replica.History != r.process() {
		// It follows an earlier process at this address, and will not take up with this one unasked.
		replica.Upstream, replica.Linked = "", false
		return replica
	}
	for n := 0; r.Info["slave"+strconv.Itoa(n)] != ""; n++ {
		// It has heard nothing because there was nothing to hear.
		if link := r.Record("slave" + strconv.Itoa(n)); link["ip"] == its.Address.Addr().String() && link["state"] == "online" && link["lag"] == "0" {
			replica.Silence = 0
		}
	}
	return replica
}

// transfer counts memory, since the server does not count what it has read. A sync ranks above a load from disk.
func (r report) transfer() int64 {
	const stage = 1 << 44
	switch {
	case r.Info["master_sync_in_progress"] == "1":
		return 2*stage + r.Number("used_memory")
	case r.Info["loading"] == "1":
		return stage + r.Number("used_memory")
	default:
		return 0
	}
}
