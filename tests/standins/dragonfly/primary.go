package main

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The stream from a primary to a replica holds commands, and these.
const (
	// synced ends a full sync, and carries the offset.
	synced = "SYNCED"
	// ping takes a place in the journal, and is acknowledged at once.
	ping                           = "PING"
	takeoverAgreed, takeoverFailed = "AGREED", "FAILED"
)

// replica is what a primary knows of one.
type replica struct {
	ip, port, state string
	acknowledged    int64
	backlog         chan []string
}

func (s *server) replicas() (replicas []*replica) {
	for c := range s.conns {
		if c.replica != nil {
			replicas = append(replicas, c.replica)
		}
	}
	slices.SortFunc(replicas, func(a, b *replica) int { return cmp.Compare(a.ip, b.ip) })
	return replicas
}

// journal drops a replica that is too far behind.
func (s *server) journal(record []string) {
	s.offset++
	for c := range s.conns {
		if c.replica != nil && c.replica.state != "preparation" {
			select {
			case c.replica.backlog <- record:
			default:
				_ = c.Close()
			}
		}
	}
}

// wait pings the replicas, and does not wait for them.
func (s *server) wait(*conn, []string) any {
	if s.upstream != nil {
		return failure("ERR WAIT cannot be used with replica instances.")
	}
	if len(s.replicas()) > 0 {
		s.journal([]string{ping})
	}
	return 0
}

func (s *server) replConf(c *conn, args []string) any {
	if strings.EqualFold(args[0], "ACK") && c.replica != nil {
		c.replica.acknowledged, _ = strconv.ParseInt(args[1], 10, 64)
		c.replica.state = "online"
		return silence{}
	}
	if s.upstream != nil {
		return failure("ERR Replicating a replica is unsupported")
	}
	ip, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	c.replica = &replica{ip: cmp.Or(args[1], ip), port: args[0], state: "preparation", backlog: make(chan []string, 1<<16)}
	return s.id
}

func (s *server) dfly(c *conn, args []string) any {
	switch {
	case c.replica == nil:
		return failure("ERR syncid not found")
	case args[0] == "TAKEOVER":
		seconds, _ := strconv.Atoi(args[1])
		go s.takeover(c, time.Duration(seconds)*time.Second)
	default:
		s.fullSync(c)
	}
	return silence{}
}

// fullSync is the only kind that the stand-in has.
func (s *server) fullSync(c *conn) {
	var records [][]string
	for key, value := range s.data {
		records = append(records, []string{"SET", key, value})
	}
	records = append(records, []string{synced, strconv.FormatInt(s.offset, 10)})
	c.replica.state = "full_sync"
	go func() {
		for _, record := range records {
			c.send(record)
		}
		for record := range c.replica.backlog {
			c.send(record)
		}
	}()
}

// takeover counts paused writes as running ones, and saves nothing before it exits.
func (s *server) takeover(heir *conn, timeout time.Duration) {
	s.Lock()
	defer s.Unlock()
	s.locked = true
	deadline := time.Now().Add(timeout)
	agreed := s.await(timeout, func() bool { return s.held == 0 })
	if agreed {
		s.journal([]string{ping})
		agreed = s.await(time.Until(deadline), func() bool { return heir.replica.acknowledged == s.offset })
	}
	if !agreed {
		s.locked = false
		heir.send([]string{takeoverFailed})
		return
	}
	heir.send([]string{takeoverAgreed})
	// The real server is not quick to go: it waits for the other replicas' next acknowledgements.
	s.await(time.Until(deadline), func() bool { return len(s.replicas()) <= 1 })
	os.Exit(0) //nolint:gocritic // the lock goes with the process
}
