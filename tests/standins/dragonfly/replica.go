package main

import (
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"
)

// upstream is what a replica knows of its primary.
type upstream struct {
	host, port, id string
	// link is nil while there is no connection.
	link *wire
	// whole is true from the end of a full sync to the start of the next, and streaming until the link breaks.
	whole, streaming bool
	heard            time.Time
	takeover         string
}

var errRestarted = errors.New("encountered a different master repl id")

// replicaOf changes nothing unless the handshake passes.
func (s *server) replicaOf(_ *conn, args []string) any {
	if strings.EqualFold(args[0]+" "+args[1], "NO ONE") {
		s.leave()
		return ok
	}
	to := &upstream{host: args[0], port: args[1]}
	link, err := s.greet(to)
	if err != nil {
		return failure("ERR could not connect to master: " + err.Error())
	}
	s.leave()
	s.follow(to, link)
	return ok
}

func (s *server) leave() {
	if s.upstream != nil && s.upstream.link != nil {
		_ = s.upstream.link.Close()
	}
	s.upstream, s.loading = nil, false
}

func (s *server) greet(to *upstream) (*wire, error) {
	timeout := time.Duration(s.flags.number("master_connect_timeout_ms")) * time.Millisecond
	secured := s.flags["tls_replication"] == "true"
	greeting := [][]string{{"REPLCONF", s.flags["port"], s.flags["replica_announce_ip"]}}
	if password := s.flags["masterauth"]; password != "" {
		greeting = append([][]string{strings.Fields("AUTH " + s.flags["masteruser"] + " " + password)}, greeting...)
	}
	var link *wire
	var id string
	var err error
	s.unlocked(func() { link, id, err = shakeHands(net.JoinHostPort(to.host, to.port), timeout, secured, greeting) })
	switch {
	case err != nil:
		return nil, err
	case id == s.id:
		err = errors.New("can't connect to myself")
	case to.id != "" && to.id != id && s.flags["break_replication_on_master_restart"] == "true":
		err = errRestarted
	default:
		to.id, to.heard = id, time.Now()
		return link, nil
	}
	_ = link.Close()
	return nil, err
}

func shakeHands(address string, timeout time.Duration, secured bool, greeting [][]string) (*wire, string, error) {
	socket, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return nil, "", err
	}
	if secured {
		socket = tls.Client(socket, &tls.Config{InsecureSkipVerify: true}) // as the real server, without a CA
	}
	link := newWire(socket)
	var reply []string
	for _, command := range greeting {
		link.send(command)
		if reply, err = link.read(); err != nil {
			_ = link.Close()
			return nil, "", err
		}
	}
	return &link, reply[0], nil
}

// follow replicates until the server is given another role. Its link may be nil.
func (s *server) follow(from *upstream, link *wire) {
	s.upstream, from.link = from, link
	for c := range s.conns {
		if c.replica != nil {
			_ = c.Close()
		}
	}
	go func() {
		s.Lock()
		defer s.Unlock()
		for err := error(nil); s.upstream == from && !errors.Is(err, errRestarted); from.link, err = s.greet(from) {
			if from.link != nil {
				s.replicate(from)
			}
			s.unlocked(func() { time.Sleep(500 * time.Millisecond) })
		}
		if from.link != nil {
			_ = from.link.Close()
		}
	}()
}

func (s *server) replicate(from *upstream) {
	link := from.link
	acknowledge := func() { link.send([]string{"REPLCONF", "ACK", strconv.FormatInt(s.offset, 10)}) }
	link.send([]string{"DFLY", "SYNC"})
	s.loading, from.whole = true, false
	clear(s.data)
	for acknowledged := time.Now(); ; {
		var record []string
		var err error
		if s.unlocked(func() { record, err = link.read() }); err != nil || s.upstream != from {
			break
		}
		from.heard = time.Now()
		switch name := strings.ToUpper(record[0]); name {
		case synced:
			s.offset, _ = strconv.ParseInt(record[1], 10, 64)
			s.loading, from.whole, from.streaming = false, true, true
			acknowledge()
		case takeoverAgreed, takeoverFailed:
			from.takeover = name
		default:
			commands[name].run(s, nil, record[1:])
			if s.offset++; from.streaming && (name == ping || time.Since(acknowledged) > time.Second) {
				acknowledge()
				acknowledged = time.Now()
			}
		}
	}
	_ = link.Close()
	from.link, from.streaming, s.loading = nil, false, s.loading && s.upstream != from
}

// replTakeover says OK on any primary, be it one that has just restarted empty.
func (s *server) replTakeover(_ *conn, args []string) any {
	seconds, err := strconv.Atoi(args[0])
	from := s.upstream
	switch {
	case err != nil || seconds < 0:
		return failure("ERR timeout is negative")
	case from == nil:
		return ok
	case !from.streaming:
		return failure("ERR Full sync not done")
	}
	from.takeover = ""
	from.link.send([]string{"DFLY", "TAKEOVER", args[0]})
	s.await(time.Duration(seconds+10)*time.Second, func() bool { return from.takeover != "" || from.link == nil })
	if from.takeover != takeoverAgreed {
		return failure("ERR Couldn't execute takeover: Bad message")
	}
	s.leave()
	return ok
}
