package valkey

import (
	"strings"
	"time"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// info holds the fields of a reply to INFO.
type info resp.Info

func parseInfo(text string) info { return info(resp.ParseInfo(text)) }

func (i info) number(name string) int64 { return resp.Info(i).Number(name) }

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
		Release:     i.release().String(),
		Stamp:       engine.Stamp(strings.TrimPrefix(i[stampSetting], stampPrefix)),
		Memory:      i.number("used_memory") - i.number("mem_not_counted_for_evict") - i.number("mem_replication_backlog"),
		Room:        i.room(),
		Primary:     i.primary(),
		Fenced:      fenced,
		Isolated:    i.primary() && goodReplicas == "0",
		HandingOver: i.handingOver(),
		Loading:     i["loading"] == "1",
		Transfer:    i.transfer(),
		Keys:        resp.Info(i).Keys(),
		History:     i["master_replid"],
		Offset:      i.number("master_repl_offset"),
		Journaled:   i["aof_enabled"] == "1",
	}
	if s.Primary || i.tapped() {
		s.Followers = resp.Info(i).Followers(at)
	}
	if s.Primary {
		return s
	}
	s.Upstream = resp.MemberAt(at, i["master_host"], i["master_port"])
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

func (i info) room() int64 {
	if i.number("maxmemory") == 0 {
		return engine.Unlimited
	}
	return i.number("maxmemory") - i.number("used_memory") + i.number("mem_not_counted_for_evict")
}
