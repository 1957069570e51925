package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"holdfast.dev/holdfast/internal/engine/valkey"
)

// network holds the running servers by address. Its lock is theirs too.
var network = struct {
	sync.Mutex
	servers map[string]*server
}{servers: map[string]*server{}}

// filler brings a reply to INFO up to the length of a real one.
var filler = func() (text string) {
	for i := range 110 {
		text += fmt.Sprintf("a_field_of_no_use_%d:%d\r\n", i, i*i)
	}
	return text
}()

// server is a stand-in for Valkey. It holds no data, takes any password, and knows only its role and settings.
type server struct {
	address  netip.Addr
	listener net.Listener
	// silent has it accept connections and answer nothing, which holds a caller up as long as a lost node does.
	silent atomic.Bool

	settings map[string]string
	// upstream is empty for a primary.
	upstream  string
	followers []*server
}

// listen starts a server parked, as the real ones start.
func listen(address netip.Addr, config string) (*server, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(address, valkey.Port).String())
	if err != nil {
		return nil, err
	}
	s := &server{address: address, listener: listener, settings: map[string]string{}, upstream: "127.0.0.1"}
	for line := range strings.Lines(config) {
		name, value, _ := strings.Cut(line, " ")
		s.settings[name] = strings.Trim(value, "\"\n")
	}
	network.Lock()
	defer network.Unlock()
	network.servers[address.String()] = s
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go s.serve(socket)
		}
	}()
	return s, nil
}

func (s *server) kill() {
	network.Lock()
	defer network.Unlock()
	delete(network.servers, s.address.String())
	_ = s.listener.Close()
}

func (s *server) running() bool { return network.servers[s.address.String()] != nil }

func (s *server) serve(socket net.Conn) {
	defer socket.Close()
	in, out := bufio.NewReaderSize(socket, 512), bufio.NewWriter(socket)
	for words, err := readCommand(in); err == nil; words, err = readCommand(in) {
		if s.silent.Load() {
			continue
		}
		reply := s.answer(words)
		if reply == "" {
			return
		}
		if _, _ = out.WriteString(reply); in.Buffered() == 0 {
			_ = out.Flush() // the next read notices a broken connection
		}
	}
}

func readCommand(in *bufio.Reader) (words []string, err error) {
	number := func() (int, error) {
		line, err := in.ReadString('\n')
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(line[1:]))
	}
	count, err := number()
	for range count {
		length, err := number()
		if err != nil {
			return nil, err
		}
		word := make([]byte, length+2)
		if _, err := io.ReadFull(in, word); err != nil {
			return nil, err
		}
		words = append(words, string(word[:length]))
	}
	return words, err
}

func bulk(text string) string { return "$" + strconv.Itoa(len(text)) + "\r\n" + text + "\r\n" }

// answer returns nothing once the server has been killed.
func (s *server) answer(words []string) string {
	network.Lock()
	defer network.Unlock()
	is := func(command string) bool {
		return strings.HasPrefix(strings.ToUpper(strings.Join(words, " ")), command)
	}
	switch {
	case !s.running():
		return ""
	case is("HELLO"):
		return "*2\r\n" + bulk("server") + bulk("valkey")
	case is("INFO"):
		return bulk(s.info())
	case is("ACL GETUSER"):
		return "$-1\r\n"
	case is("CONFIG GET"):
		return "*2\r\n" + bulk(words[2]) + bulk(s.settings[words[2]])
	case is("CONFIG SET"):
		s.settings[words[2]] = words[3]
	case is("REPLICAOF NO ONE"):
		s.upstream = ""
	case is("REPLICAOF"):
		if s.upstream = words[1]; network.servers[s.upstream] != nil {
			network.servers[s.upstream].followers = append(network.servers[s.upstream].followers, s)
		}
	}
	return "+OK\r\n"
}

func (s *server) info() string {
	lines := []string{"valkey_version:9.1.0", "run_id:" + s.address.String(), "loading:0", "aof_enabled:1", "master_replid:1", "master_repl_offset:0"}
	online := 0
	for _, follower := range s.followers {
		if follower.running() && follower.upstream == s.address.String() {
			lines, online = append(lines, fmt.Sprintf("slave%d:ip=%s,port=%d,state=online", online, follower.address, valkey.Port)), online+1
		}
	}
	if s.settings["min-replicas-to-write"] == "1" {
		lines = append(lines, fmt.Sprint("min_slaves_good_slaves:", online))
	}
	replica := fmt.Sprintf("role:slave\r\nmaster_host:%s\r\nmaster_port:%d\r\nmaster_sync_in_progress:0", s.upstream, valkey.Port)
	switch {
	case s.upstream == "":
		lines = append(lines, "role:master")
	case s.upstream == "127.0.0.1":
		lines = append(lines, replica, "master_link_status:down", "master_link_down_since_seconds:-1")
	case network.servers[s.upstream] == nil:
		lines = append(lines, replica, "master_link_status:down", "master_link_down_since_seconds:0")
	default:
		lines = append(lines, replica, "master_link_status:up")
	}
	return filler + strings.Join(lines, "\r\n") + "\r\n"
}
