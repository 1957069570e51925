// Command dragonfly is a stand-in for Dragonfly v1.40, for tests where the real server cannot be had.
//
// It was written from that server's source. It imitates its flags, ACL users, snapshots, replication and takeover,
// quirks included, and stores nothing but strings. It says nothing about the real server's speed or faults.
package main

import (
	"crypto/rand"
	"encoding/hex"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// server has one lock, which a command holds unless it waits.
type server struct {
	sync.Mutex
	flags flags
	id    string
	users map[string]*user
	conns map[*conn]bool
	data  map[string]string
	tls   certificate

	loading bool
	// locked is true from the start of a takeover.
	locked bool
	// pausedUntil holds writes back, and held counts those that wait.
	pausedUntil time.Time
	held        int

	// offset counts journal records, from 1.
	offset   int64
	upstream *upstream
}

func main() {
	log.SetPrefix("stand-in for Dragonfly: ")
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)

	id := make([]byte, 20)
	_, _ = rand.Read(id) // it never fails
	s := &server{flags: readFlags(), id: hex.EncodeToString(id), conns: map[*conn]bool{}, data: map[string]string{}, offset: 1}
	if memory := s.flags.number("maxmemory"); memory > 0 && memory < s.flags.number("proactor_threads")*256<<20 {
		log.Fatalf("There are %s threads, so more memory is required. Exiting...", s.flags["proactor_threads"])
	}
	s.loadUsers()
	must(s.loadCertificate())
	if host, port, found := strings.Cut(s.flags["replicaof"], ":"); found {
		s.follow(&upstream{host: host, port: port}, nil)
	} else {
		must(s.load())
	}
	s.listen(s.flags["bind"], s.flags["port"], false)
	if s.flags["admin_port"] != "0" {
		s.listen(s.flags["admin_bind"], s.flags["admin_port"], true)
	}

	<-stop
	s.Lock()
	if !s.loading {
		must(s.save())
	}
}

func (s *server) listen(host, port string, admin bool) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	must(err)
	secured := s.flags["tls"] == "true" && (!admin || s.flags["no_tls_on_admin_port"] != "true")
	go func() {
		for {
			socket, err := listener.Accept()
			must(err)
			if secured {
				socket = s.tls.secure(socket)
			}
			go s.serve(&conn{wire: newWire(socket), admin: admin, user: "default"})
		}
	}()
}

// await lets go of the lock until done, and reports whether that came in time.
func (s *server) await(timeout time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(timeout); !done(); {
		if time.Now().After(deadline) {
			return false
		}
		s.unlocked(func() { time.Sleep(time.Millisecond) })
	}
	return true
}

func (s *server) unlocked(do func()) {
	s.Unlock()
	defer s.Lock()
	do()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
