package valkey

import (
	"path"
	"slices"
	"strings"
)

// aliases lead to a spelling that every supported server knows.
var aliases = strings.NewReplacer(
	"slave", "replica",
	"ziplist", "listpack",
	"primaryauth", "masterauth",
	"primaryuser", "masteruser",
	"lua-time-limit", "busy-reply-threshold",
	"commandlog-execution-slower-than", "slowlog-log-slower-than",
	"commandlog-slow-execution-max-len", "slowlog-max-len",
	"aof-rewrite-cpulist", "aof_rewrite_cpulist",
	"-cpulist", "_cpulist",
)

func canonical(setting string) string { return aliases.Replace(strings.ToLower(setting)) }

// Canonical implements engine.Renderer.
func (Renderer) Canonical(setting string) string { return canonical(setting) }

// names are canonical names of settings, in which * stands for anything.
type names []string

func (n names) match(name string) bool {
	return slices.ContainsFunc(n, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

var ownedSettings = []struct {
	names
	reason string
}{
	{names{"port", "bind", "bind-source-addr", "protected-mode", "unixsocket*"},
		"the operator decides where the server listens; see spec.serviceTemplate and spec.networkPolicy"},
	{names{"dir", "dbfilename", "appendfilename", "appenddirname"},
		"the operator names the data files, as a server that looks elsewhere starts empty"},
	{names{"daemonize", "supervised", "pidfile", "logfile"},
		"the server runs in the foreground and logs to the container's output"},
	{names{stampSetting}, "it tells the operator which config a server has"},
	{names{"requirepass", "masterauth", "masteruser", "user", "aclfile"},
		"the operator manages users and passwords; see spec.auth"},
	{names{"replicaof", "replica-announce*", "replica-priority"},
		"the operator decides who is primary, and finds replicas by their pods' addresses"},
	{names{"replica-read-only", "replica-ignore-maxmemory"},
		"a replica must stay an exact copy, as it may become the primary"},
	{names{"min-replicas-to-write", "min-replicas-max-lag", "repl-ping-replica-period"},
		"failover relies on the operator's value"},
	{names{"shutdown-on-sigterm"}, "a server with a volume always saves when it stops"},
	{names{"include"}, "an included file could change under a running pod; put its settings in spec.config"},
	{names{"rename-command"}, "the operator and replication need the commands under their own names"},
	{names{"cluster-*", "sentinel"}, "the operator forms the cluster and fails it over; see spec.shards"},
	{names{"tls-*"}, "the operator and replicas must be able to connect; see spec.tls"},
}

// owned returns why the user may not choose a setting, or nothing.
func owned(name string) string {
	for _, settings := range ownedSettings {
		if settings.match(name) && !clusterSettings.match(name) {
			return settings.reason
		}
	}
	return ""
}

// sizeSettings take a number of bytes, with or without a unit.
var sizeSettings = names{
	"maxmemory", "repl-backlog-size", "auto-aof-rewrite-min-size", "client-query-buffer-limit", "proto-max-bulk-len",
	"active-defrag-ignore-bytes",
}

// wordSettings take several words on one line.
var wordSettings = names{
	"client-output-buffer-limit", "oom-score-adj-values", "latency-tracking-info-percentiles", "shutdown-on-sigint",
}
