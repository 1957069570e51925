package main

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// conn is a connection that the server has accepted.
type conn struct {
	wire
	// admin connections ignore pauses, the lock of a takeover, and ACL users.
	admin    bool
	user     string
	loggedIn bool
	// replica is nil for a client.
	replica *replica
}

type trait int

const (
	writes trait = 1 << iota
	whileLoading
	whileLocked
)

type command struct {
	minArgs int
	traits  trait
	run     func(s *server, c *conn, args []string) any
}

var commands map[string]command

func init() {
	commands = map[string]command{
		"PING":         {0, whileLocked, func(*server, *conn, []string) any { return status("PONG") }},
		"AUTH":         {1, whileLoading, (*server).auth},
		"ACL":          {1, whileLoading | whileLocked, (*server).acl},
		"CLIENT":       {1, whileLoading, (*server).client},
		"CONFIG":       {2, whileLoading | whileLocked, (*server).config},
		"INFO":         {0, whileLoading, (*server).info},
		"SAVE":         {0, whileLocked, func(s *server, _ *conn, _ []string) any { must(s.save()); return ok }},
		"DBSIZE":       {0, whileLoading, func(s *server, _ *conn, _ []string) any { return len(s.data) }},
		"GET":          {1, 0, (*server).get},
		"SET":          {2, writes, (*server).set},
		"SETBIT":       {3, writes, (*server).setBit},
		"INCR":         {1, writes, (*server).incr},
		"WAIT":         {2, 0, (*server).wait},
		"REPLICAOF":    {2, whileLoading | whileLocked, (*server).replicaOf},
		"REPLTAKEOVER": {1, whileLocked, (*server).replTakeover},
		"REPLCONF":     {2, whileLoading | whileLocked, (*server).replConf},
		"DFLY":         {1, whileLocked, (*server).dfly},
	}
}

// silence is the reply that is not sent.
type silence struct{}

func (s *server) serve(c *conn) {
	s.Lock()
	defer s.Unlock()
	s.conns[c] = true
	c.loggedIn = c.admin && s.flags["requirepass"] == "" || !c.admin && s.users["default"].accepts("")
	for {
		// Pipelined commands run with no other in between.
		if c.in.Buffered() == 0 {
			s.unlocked(func() { _, _ = c.in.Peek(1) })
		}
		words, err := c.read()
		if err != nil || len(words) == 0 {
			break
		}
		reply := s.dispatch(c, words)
		if _, silent := reply.(silence); !silent {
			c.send(reply)
		}
	}
	delete(s.conns, c)
	_ = c.Close()
	if c.replica != nil {
		close(c.replica.backlog)
	}
}

func (s *server) dispatch(c *conn, words []string) any {
	cmd, known := commands[strings.ToUpper(words[0])]
	if cmd.traits&writes != 0 && !c.admin {
		s.held++
		s.await(time.Hour, func() bool { return time.Now().After(s.pausedUntil) })
		s.held--
	}
	switch {
	case !known:
		return failure("ERR unknown command `" + words[0] + "`")
	case len(words) <= cmd.minArgs:
		return failure("ERR wrong number of arguments")
	case s.loading && cmd.traits&whileLoading == 0, s.locked && cmd.traits&whileLocked == 0 && !c.admin:
		return failure("LOADING Dragonfly is loading the dataset in memory")
	case !c.loggedIn && !strings.EqualFold(words[0], "AUTH"):
		return failure("NOAUTH Authentication required.")
	case cmd.traits&writes != 0 && s.upstream != nil:
		return failure("READONLY You can't write against a read only replica.")
	}
	reply := cmd.run(s, c, words[1:])
	if cmd.traits&writes != 0 {
		s.journal(words)
	}
	return reply
}

// client pauses only writes, whatever it is told.
func (s *server) client(_ *conn, args []string) any {
	switch verb := strings.ToUpper(args[0]); {
	case verb == "PAUSE" && len(args) > 1:
		milliseconds, _ := strconv.Atoi(args[1])
		s.pausedUntil = time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
	case verb == "UNPAUSE":
		s.pausedUntil = time.Time{}
	case !slices.Contains([]string{"SETINFO", "SETNAME"}, verb):
		return failure("ERR syntax error") // as for KILL TYPE
	}
	return ok
}
