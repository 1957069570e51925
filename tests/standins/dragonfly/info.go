package main

import (
	"fmt"
	"strings"
	"time"
)

// info gives every section, whichever are asked for.
func (s *server) info(*conn, []string) any {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\r\n", args...) }
	bit := map[bool]int{true: 1}
	memory := 1 << 20
	for key, value := range s.data {
		memory += len(key) + len(value)
	}
	line("# Server\r\nredis_version:7.4.0\r\ndragonfly_version:stand-in")
	line("# Memory\r\nused_memory:%d\r\nmaxmemory:%s", memory, s.flags["maxmemory"])
	line("# Persistence\r\nloading:%d", bit[s.loading])
	line("# Replication")
	if from := s.upstream; from == nil {
		line("role:master\r\nconnected_slaves:%d", len(s.replicas()))
		for i, r := range s.replicas() {
			lag := (s.offset - r.acknowledged) * int64(bit[r.state == "online"])
			line("slave%d:ip=%s,port=%s,state=%s,lag=%d", i, r.ip, r.port, r.state, lag)
		}
		line("master_replid:%s", s.id)
	} else {
		line("role:slave\r\nmaster_host:%s\r\nmaster_port:%s", from.host, from.port)
		line("master_link_status:%s", map[bool]string{true: "up", false: "down"}[from.link != nil])
		line("master_last_io_seconds_ago:%d", time.Since(from.heard)/time.Second)
		line("master_sync_in_progress:%d\r\nmaster_replid:%s", bit[s.loading], from.id)
		if from.streaming || from.whole && from.link == nil {
			line("slave_repl_offset:%d", s.offset)
		}
		line("slave_priority:%s\r\nslave_read_only:1", s.flags["replica_priority"])
	}
	line("# Keyspace\r\ndb0:keys=%d,expires=0,hits=0,misses=0,hit_ratio=0.00,avg_ttl=-1", len(s.data))
	return text.String()
}
