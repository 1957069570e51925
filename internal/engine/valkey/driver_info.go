package valkey

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// info holds the fields of a reply to INFO.
type info map[string]string

func parseInfo(text string) info { return split(text, "\r\n", ":") }

// record reads a field such as "ip=10.0.0.1,port=6379".
func (i info) record(name string) info { return split(i[name], ",", "=") }

func split(text, between, within string) info {
	fields := info{}
	for field := range strings.SplitSeq(text, between) {
		if name, value, found := strings.Cut(field, within); found {
			fields[name] = value
		}
	}
	return fields
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64) // servers leave out what does not apply
	return n
}

func (i info) primary() bool { return i["role"] == "master" }

func (i info) handingOver() bool {
	state, reported := i["master_failover_state"]
	return reported && state != "no-failover"
}

func (i info) server(at engine.Endpoints) engine.Server {
	if i["role"] == "" {
		return engine.Server{Contact: engine.Silent, Error: "its reply to INFO names no role"}
	}
	goodReplicas, fenced := i["min_slaves_good_slaves"]
	s := engine.Server{
		Contact:     engine.Answered,
		Process:     i["run_id"],
		Stamp:       engine.Stamp(strings.TrimPrefix(i[stampSetting], stampPrefix)),
		Memory:      i.number("used_memory") - i.number("mem_not_counted_for_evict") - i.number("mem_replication_backlog"),
		Primary:     i.primary(),
		Fenced:      fenced,
		Isolated:    i.primary() && goodReplicas == "0",
		HandingOver: i.handingOver(),
		Loading:     i["loading"] == "1",
		Transfer:    i.transfer(),
		History:     i["master_replid"],
		Offset:      i.number("master_repl_offset"),
		Journaled:   i["aof_enabled"] == "1",
	}
	for name := range i {
		if strings.HasPrefix(name, "db") {
			s.Keys += i.record(name).number("keys")
		}
	}
	if s.Primary {
		s.Followers = i.followers(at)
		return s
	}
	s.Upstream = memberAt(at, i["master_host"], i["master_port"])
	s.SteppedDown = i["slave_priority"] == "99" // see scripts/volume.sh
	s.Linked = i["master_link_status"] == "up" && i["master_sync_in_progress"] == "0" && !s.Loading
	// A replica that was never linked has been down for -1 seconds.
	silence := max(i.number("master_last_io_seconds_ago"), 0)
	if i["master_link_status"] != "up" {
		silence = i.number("master_link_down_since_seconds")
	}
	s.Streamed, s.Silence = silence >= 0 && !s.Loading, time.Duration(max(silence, 0))*time.Second
	return s
}

func (i info) followers(at engine.Endpoints) []engine.ID {
	var followers []engine.ID
	for n := 0; i["slave"+strconv.Itoa(n)] != ""; n++ {
		replica := i.record("slave" + strconv.Itoa(n))
		if id := memberAt(at, replica["ip"], replica["port"]); id != "" && replica["state"] == "online" {
			followers = append(followers, id)
		}
	}
	return followers
}

// transfer counts bytes, above the stage that they belong to, so that it only grows from start to sync.
func (i info) transfer() int64 {
	const stage = 1 << 44
	loading, syncing := i["loading"] == "1", i["master_sync_in_progress"] == "1"
	switch {
	case loading && syncing:
		return 3*stage + i.number("loading_loaded_bytes")
	case syncing:
		return 2*stage + i.number("master_sync_read_bytes")
	case loading:
		return stage + i.number("loading_loaded_bytes")
	default:
		return 0
	}
}

func memberAt(at engine.Endpoints, host, port string) engine.ID {
	address, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	for id, endpoint := range at.Members {
		if err == nil && endpoint.Address == address {
			return id
		}
	}
	return ""
}
