package dragonfly

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// stampFlag carries the stamp. The server sets it and gives it back, and only Sentinel would act on it.
const stampFlag = "replica_priority"

// liveDefaults holds the flags that a running server takes, each with the server's own default.
var liveDefaults = map[string]string{
	"acllog_max_len":                "32",
	"background_snapshotting":       "false",
	"enable_heartbeat_eviction":     "true",
	"enable_heartbeat_rss_eviction": "true",
	"lua_float_as_int_shas":         "",
	"lua_undeclared_keys_shas":      "",
	"max_eviction_per_heartbeat":    "100",
	"max_segment_to_consider":       "4",
	"maxclients":                    "64000",
	"notify_keyspace_events":        "",
	"pipeline_squash":               "1",
	"replica_partial_sync":          "true",
	"replication_timeout":           "30000",
	"send_timeout":                  "0",
	"slowlog_log_slower_than":       "10000",
	"slowlog_max_len":               "20",
	"snapshot_cron":                 "",
	"table_growth_margin":           "0.15",
	"tcp_keepalive":                 "300",
	"timeout":                       "0",
}

// Live implements engine.Tuning. A flag that is unknown here takes a restart, as most do.
func (r Renderer) Live(setting string) bool {
	name := canonical(setting)
	return name == "maxmemory" || r.Resettable(name)
}

// Resettable implements engine.Tuning. The default of maxmemory is worked out only at the start.
func (Renderer) Resettable(setting string) bool {
	_, known := liveDefaults[setting]
	return known
}

// Capacity implements engine.Tuning.
func (Renderer) Capacity(config engine.Config) int64 {
	if bytes, limited := resp.ParseSize(strings.Join(config.Settings["maxmemory"], "")); limited {
		return bytes
	}
	return engine.Unlimited
}

// configure sets one flag at a time, as the server demands, and puts them back if it turns one down.
// The stamp comes last, so a change that is cut short is made again.
func (c conn) configure(ctx context.Context, op engine.Configure) error {
	ctx = context.WithoutCancel(ctx)
	var undo [][]any
	for _, name := range slices.Sorted(maps.Keys(op.Settings)) {
		value := liveDefaults[name]
		if values := op.Settings[name]; values != nil {
			value = values[0]
		}
		before, err := c.Client.ConfigGet(ctx, name).Result()
		if err == nil {
			err = c.Do(ctx, []any{"CONFIG", "SET", name, value})
		}
		if err != nil {
			if stuck := c.Do(ctx, undo...); stuck != nil {
				return errors.Join(err, stuck)
			}
			return rebuff(err)
		}
		undo = append(undo, []any{"CONFIG", "SET", name, before[name]})
	}
	return c.Do(ctx, []any{"CONFIG", "SET", stampFlag, string(op.Stamp)})
}

func rebuff(err error) error {
	switch {
	// The server says this of every flag that it reads only once.
	case redis.HasErrorPrefix(err, "Unknown option"), strings.Contains(err.Error(), "immutable"):
		return fmt.Errorf("%w: %w", engine.ErrOnlyAtStart, err)
	case redis.HasErrorPrefix(err, "CONFIG SET failed"):
		return fmt.Errorf("%w: %w", engine.ErrRefused, err)
	default:
		return err
	}
}
