package main

import (
	"crypto/tls"
	"fmt"
	"log"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

type flags map[string]string

// The flags that the stand-in knows, with their defaults. It acts on only some.
var (
	mutable = flags{
		"maxmemory": "0", "maxclients": "64000", "timeout": "0", "tcp_keepalive": "300", "slowlog_max_len": "20",
		"replica_priority": "100", "snapshot_cron": "", "dbfilename": "dump", "aclfile": "",
		"requirepass": "", "masterauth": "", "masteruser": "", "tls": "false", "tls_cert_file": "", "tls_key_file": "",
	}
	immutable = flags{"dir": ".", "dbnum": "16"}
	// unregistered are unknown to CONFIG.
	unregistered = flags{
		"port": "6379", "bind": "", "admin_port": "0", "admin_bind": "", "no_tls_on_admin_port": "false", "tls_replication": "false",
		"proactor_threads": "1", "cache_mode": "false", "replicaof": "", "replica_announce_ip": "",
		"break_replication_on_master_restart": "false", "master_connect_timeout_ms": "20000",
		"primary_port_http_enabled": "true", "version_check": "true", "logtostderr": "false",
	}
	defaults = func() flags {
		all := maps.Clone(mutable)
		maps.Copy(all, immutable)
		maps.Copy(all, unregistered)
		return all
	}()
)

func readFlags() flags {
	f := maps.Clone(defaults)
	for _, variable := range os.Environ() {
		if flag, ours := strings.CutPrefix(variable, "DFLY_"); ours {
			f.read("--" + flag)
		}
	}
	for _, arg := range os.Args[1:] {
		f.read(arg)
	}
	return f
}

func (f flags) read(arg string) {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
	if name == "flagfile" {
		text, err := os.ReadFile(value)
		must(err)
		for line := range strings.Lines(string(text)) {
			f.read(strings.TrimSpace(line))
		}
		return
	}
	if _, known := f[name]; !known || !strings.HasPrefix(arg, "--") {
		log.Fatalf("Unknown command line flag '%s'", name)
	}
	if !hasValue {
		value = "true"
	}
	if !f.set(name, value) {
		log.Fatalf("Illegal value specified for flag '%s'", name)
	}
}

// set takes a flag's type from its default.
func (f flags) set(name, value string) bool {
	if name == "maxmemory" {
		for unit, shift := range map[string]int{"kb": 10, "mb": 20, "gb": 30} {
			if n, err := strconv.ParseInt(strings.TrimSuffix(value, unit), 10, 64); err == nil && strings.HasSuffix(value, unit) {
				value = strconv.FormatInt(n<<shift, 10)
			}
		}
	}
	isNumber := func(text string) bool { _, err := strconv.ParseUint(text, 10, 63); return err == nil }
	isBoolean := func(text string) bool { return text == "true" || text == "false" }
	if isNumber(defaults[name]) && !isNumber(value) || isBoolean(defaults[name]) && !isBoolean(value) {
		return false
	}
	f[name] = value
	return true
}

func (f flags) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64) // set has checked it
	return n
}

func (s *server) config(_ *conn, args []string) any {
	name := strings.ReplaceAll(strings.ToLower(args[1]), "-", "_")
	_, isMutable := mutable[name]
	_, isImmutable := immutable[name]
	failed := "ERR CONFIG SET failed (possibly related to argument '" + name + "') - "
	switch verb := strings.ToUpper(args[0]); {
	case verb == "GET" && (isMutable || isImmutable):
		return []string{name, s.flags[name]}
	case verb == "GET":
		return []string{}
	case len(args) != 3:
		return failure("ERR wrong number of arguments for 'config|set' command")
	case isImmutable:
		return failure(failed + "can't set immutable config")
	case !isMutable:
		return failure(fmt.Sprintf("ERR Unknown option or number of arguments for CONFIG SET - '%s'", name))
	case !s.flags.set(name, args[2]), name == "tls" && s.loadCertificate() != nil:
		return failure(failed + "argument can not be set")
	case name == "requirepass":
		s.setUser("default", []string{">" + args[2]}) // the old password stays valid
	}
	return ok
}

// certificate is read at the start, and again only by CONFIG SET tls.
type certificate struct{ atomic.Pointer[tls.Config] }

func (c *certificate) secure(socket net.Conn) net.Conn { return tls.Server(socket, c.Load()) }

func (s *server) loadCertificate() error {
	if s.flags["tls"] != "true" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(s.flags["tls_cert_file"], s.flags["tls_key_file"])
	if err == nil {
		s.tls.Store(&tls.Config{Certificates: []tls.Certificate{pair}})
	}
	return err
}
