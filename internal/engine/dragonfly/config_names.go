package dragonfly

import (
	"path"
	"slices"
	"strings"
)

var underscores = strings.NewReplacer("-", "_", ".", "_")

func canonical(setting string) string {
	name := underscores.Replace(strings.ToLower(strings.TrimPrefix(setting, "--")))
	if name == "maxsearchresults" {
		return strings.ToUpper(name) // the one flag in capitals
	}
	return name
}

// Canonical implements engine.Renderer.
func (Renderer) Canonical(setting string) string { return canonical(setting) }

// refusedFlags are patterns of canonical names.
var refusedFlags = []struct {
	names  []string
	reason string
}{
	{[]string{"port", "bind", "admin_*", "unixsocket*"},
		"the operator decides where the server listens; see spec.serviceTemplate and spec.networkPolicy"},
	{[]string{"memcached_port", "primary_port_http_enabled", "expose_http_api"},
		"it would let clients past the ACL users, which keep them from a member with stale data"},
	{[]string{"dir", "dbfilename", "df_snapshot_format", "rdb_load_dry_run"},
		"the operator names the data files, as a server that looks elsewhere starts empty"},
	{[]string{"logtostderr", "log_dir", "pidfile", "user", "version", "help*"},
		"the server runs as the container's process, and logs to its output"},
	{[]string{"requirepass", "masterauth", "masteruser", "aclfile"},
		"the operator manages users and passwords; see spec.auth"},
	{[]string{"tls", "tls_replication", "tls_cert_file", "tls_key_file", "tls_ca_cert_*", "no_tls_on_admin_port"}, "see spec.tls"},
	{[]string{"replicaof", "replica_announce_ip", "announce_port", "managed_service_info"},
		"the operator decides who is primary, and finds replicas by their pods' addresses"},
	{[]string{"break_replication_on_master_restart", "master_connect_timeout_ms", "experimental_cascaded_partial_sync"},
		"failover relies on the operator's value"},
	{[]string{stampFlag}, "it tells the operator which config a server has"},
	{[]string{"flagfile", "fromenv", "tryfromenv"}, "flags from elsewhere could change under a running pod; put them in spec.config"},
	{[]string{"rename_command", "restricted_commands"}, "the operator and replication need the commands under their own names"},
	{[]string{"cluster_*"}, "the servers run as one primary with replicas, which the operator fails over"},

	{[]string{"maxmemory_policy"}, "Dragonfly has no such flag; cache_mode: true makes it evict keys"},
	{[]string{"appendonly", "appendfsync", "save", "save_schedule"}, "Dragonfly persists by snapshots alone; see snapshot_cron"},
	{[]string{"databases"}, "Dragonfly calls it dbnum"},
}

// refusal returns why the user may not set a flag, or nothing.
func refusal(name string) string {
	for _, flags := range refusedFlags {
		if slices.ContainsFunc(flags.names, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		}) {
			return flags.reason
		}
	}
	return ""
}
