package cassandra

import (
	"cmp"
	"regexp"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// No value can begin with a dash, and so pass for an option.
var (
	keyspaceParam = engine.Param{Pattern: regexp.MustCompile(`^\w{1,48}$`), Want: "the name of a keyspace"}
	tablesParam   = engine.Param{Pattern: regexp.MustCompile(`^\w+(,\w+)*$`), Want: "names of tables, with commas between them"}
	switchParam   = engine.Param{Pattern: regexp.MustCompile(`^(true|false)$`), Want: "true or false"}
	tagParam      = engine.Param{Pattern: regexp.MustCompile(`^\w[\w.-]{0,127}$`), Want: "a name of letters, digits, '_', '.' and '-'"}
	sourceParam   = engine.Param{Pattern: datacenterName, Want: "the name of the datacenter to copy from", Required: true}
)

// Maintenance is what tasks can ask of Cassandra.
var Maintenance = engine.Maintenance{
	v1alpha1.Cleanup:         {"keyspace": keyspaceParam, "tables": tablesParam},
	v1alpha1.Compact:         {"keyspace": keyspaceParam, "tables": tablesParam},
	v1alpha1.Flush:           {"keyspace": keyspaceParam, "tables": tablesParam},
	v1alpha1.UpgradeSSTables: {"keyspace": keyspaceParam, "tables": tablesParam, "all": switchParam},
	v1alpha1.Repair:          {"keyspace": keyspaceParam, "tables": tablesParam, "full": switchParam, "primaryRange": switchParam},
	v1alpha1.Snapshot:        {"keyspace": keyspaceParam, "tables": tablesParam, "tag": tagParam},
	v1alpha1.Rebuild:         {"keyspace": keyspaceParam, "sourceDatacenter": sourceParam},
}

// callOf returns what scripts/remote.sh runs for a job.
func callOf(job engine.Job) []string {
	arg := func(name string) string { return string(job.Args[name]) }
	keyspace, tables := arg("keyspace"), strings.FieldsFunc(arg("tables"), func(r rune) bool { return r == ',' })
	if keyspace == "" && len(tables) > 0 {
		return []string{"fail", "spec.args[tables] needs spec.args[keyspace]"}
	}
	call := []string{"nodetool", strings.ToLower(string(job.Action))}
	add := func(wanted bool, words ...string) {
		if wanted {
			call = append(call, words...)
		}
	}
	switch job.Action {
	case v1alpha1.UpgradeSSTables:
		add(arg("all") == "true", "--include-all-sstables")
	case v1alpha1.Repair:
		add(arg("full") != "false", "--full")
		add(arg("primaryRange") != "false", "--partitioner-range")
	case v1alpha1.Rebuild:
		add(keyspace != "", "--keyspace", keyspace)
		return append(call, "--", arg("sourceDatacenter"))
	case v1alpha1.Snapshot:
		call = []string{"snapshot", string(job.ID), cmp.Or(arg("tag"), job.Task)}
		if len(tables) > 0 {
			return append(call, "--kt-list", keyspace+"."+strings.Join(tables, ","+keyspace+"."))
		}
	default:
	}
	add(keyspace != "", "--", keyspace)
	return append(call, tables...)
}
