package valkey

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// The stamp rides in the title of the process, which every server can set and give back, and none acts on.
const (
	stampSetting = "proc-title-template"
	stampPrefix  = "{title} {listen-addr} {server-mode} config-"
)

// needRestart are the settings that a running server of some supported version refuses.
var needRestart = names{
	"aclfile", "always-show-logo", "appenddirname", "appendfilename", "*_cpulist", "cluster-config-file",
	"cluster-databases", "cluster-enabled", "cluster-port", "daemonize", "databases", "dbfilename", "dir", "disable-thp",
	"enable-*", "hash-seed", "io-threads", "io-threads-do-reads", "loadmodule", "logfile", "mptcp", "pidfile", "port",
	"rdbchecksum", "rdma-*", "repl-mptcp", "replicaof", "set-proc-title", "socket-mark-id", "supervised", "syslog-*",
	"tcp-backlog", "unixsocket*",
}

// stockDefaults are those that all supported servers share. A running server cannot be asked for its defaults,
// so removing any other setting takes a restart.
var stockDefaults = map[string]string{
	"activedefrag":                "no",
	"appendfsync":                 "everysec",
	"auto-aof-rewrite-min-size":   "67108864",
	"auto-aof-rewrite-percentage": "100",
	"busy-reply-threshold":        "5000",
	"client-output-buffer-limit":  "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60",
	"client-query-buffer-limit":   "1073741824",
	"hash-max-listpack-entries":   "512",
	"hash-max-listpack-value":     "64",
	"hz":                          "10",
	"latency-monitor-threshold":   "0",
	"lfu-decay-time":              "1",
	"lfu-log-factor":              "10",
	"loglevel":                    "notice",
	"maxclients":                  "10000",
	"maxmemory-clients":           "0",
	"maxmemory-policy":            "noeviction",
	"maxmemory-samples":           "5",
	"no-appendfsync-on-rewrite":   "no",
	"notify-keyspace-events":      "",
	"proto-max-bulk-len":          "536870912",
	"repl-backlog-ttl":            "3600",
	"repl-timeout":                "60",
	"replica-serve-stale-data":    "yes",
	"save":                        "3600 1 300 100 60 10000",
	"slowlog-log-slower-than":     "10000",
	"slowlog-max-len":             "128",
	"stop-writes-on-bgsave-error": "yes",
	"tcp-keepalive":               "300",
	"timeout":                     "0",
}

// Live implements engine.Tuning. A setting that is unknown here counts as live, as most are.
func (Renderer) Live(setting string) bool { return !needRestart.match(canonical(setting)) }

// Resettable implements engine.Tuning.
func (Renderer) Resettable(setting string) bool {
	_, known := stockDefaults[setting]
	return known
}

// Capacity implements engine.Tuning. The backlog counts against maxmemory.
func (Renderer) Capacity(config engine.Config) int64 {
	size := func(setting string) int64 {
		bytes, _ := resp.ParseSize(strings.Join(config.Settings[setting], "")) // it was rendered as a size
		return bytes
	}
	if size("maxmemory") == 0 {
		return engine.Unlimited
	}
	return size("maxmemory") - size("repl-backlog-size")
}

// configure sends one CONFIG SET, which the server takes whole or not at all.
func (c *conn) configure(ctx context.Context, op engine.Configure) error {
	command := []any{"CONFIG", "SET", stampSetting, stampPrefix + string(op.Stamp)}
	for name, lines := range op.Settings {
		switch {
		case name == "appendonly":
			// The volume has to record which files hold the data, so scripts/switch.sh does this, as the file tells it to.
		case lines == nil:
			command = append(command, name, stockDefaults[name])
		case name == "client-output-buffer-limit":
			command = append(command, name, stockDefaults[name]+" "+unquote(lines[0])) // classes that are left out would stay as they are
		default:
			command = append(command, name, unquote(lines[0]))
		}
	}
	switch err := c.Do(ctx, command); {
	case !redis.HasErrorPrefix(err, "CONFIG SET failed") && !redis.HasErrorPrefix(err, "Unknown option"):
		return err
	case strings.Contains(err.Error(), "can't set"):
		return fmt.Errorf("%w: %w", engine.ErrOnlyAtStart, err)
	default:
		return fmt.Errorf("%w: %w", engine.ErrRefused, err)
	}
}

// unquote reverses joinWords.
func unquote(line string) string {
	var words []string
	for line != "" {
		word, rest, _ := strings.Cut(line, " ")
		if quoted, err := strconv.QuotedPrefix(line); err == nil {
			word, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			rest = strings.TrimPrefix(line[len(quoted):], " ")
		}
		words, line = append(words, word), rest
	}
	return strings.Join(words, " ")
}

// switchingLog reports whether the server has yet to turn its append-only file off, or on and write it whole, as config has it.
func (i info) switchingLog(config engine.Config) bool {
	wanted, enabled := slices.Equal(config.Settings["appendonly"], []string{"yes"}), i["aof_enabled"] == "1"
	firstRewrite := i["aof_rewrite_scheduled"] == "1" || i["aof_rewrite_in_progress"] == "1" && i.number("aof_rewrites") <= 1
	return wanted != enabled || wanted && firstRewrite
}
