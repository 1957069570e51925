package m3db

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/internal/engine"
)

// etcdZone is a label of M3's own for an etcd cluster. It is no availability zone.
const etcdZone = "embedded"

var (
	specPath    = field.NewPath("spec")
	configPath  = specPath.Child("config")
	settingPath = regexp.MustCompile(`^(db|coordinator)(\.[a-zA-Z][a-zA-Z0-9_]{0,63}){1,12}$`)
	leadingWord = regexp.MustCompile(`^[\w.-]{0,60}`)
)

// defaults may be overridden, by a value at the same path.
var defaults = map[string]string{
	// A node does not fetch the writes that it missed while it was down. A majority of copies has them all.
	"db.client.writeConsistencyLevel": `"majority"`,
	"db.client.readConsistencyLevel":  `"majority"`,
	// Repair fills those gaps, once their blocks are flushed.
	"db.repair.enabled": "true",
	// A starting node waits this long for all peers before it makes do with most.
	"db.client.connectTimeout": `"5s"`,
}

// reserved holds the paths under which the user may set nothing, and why.
var reserved = map[string]string{
	"db.hostID":                     "a node's id belongs to its volume",
	"db.discovery":                  "set spec.m3db.etcdEndpoints instead",
	"db.client.config":              "set spec.m3db.etcdEndpoints instead",
	"coordinator.clusterManagement": "set spec.m3db.etcdEndpoints instead",
	"coordinator.clusters":          "the coordinator serves this cluster, and its namespaces are in spec.m3db.namespaces",
	"coordinator.local":             "set spec.m3db.namespaces instead",
	"coordinator.backend":           "the coordinator serves this cluster",
	"coordinator.multiProcess":      "the coordinator shares its process with the node",
	"db.filesystem.filePathPrefix":  "the data must be on the volume",
	"db.hashing":                    "series would be looked for in other shards than they were written to",
	"db.client.hashing":             "series would be looked for in other shards than they were written to",
	"db.bootstrap.mode":             "prefer_peers keeps a stopped cluster from starting, and exclude_commitlog loses recent writes at each restart",
	"db.listenAddress":              portsAreFixed,
	"db.httpNodeListenAddress":      portsAreFixed,
	"db.debugListenAddress":         portsAreFixed,
	"coordinator.listenAddress":     portsAreFixed,

	"db.client.writeShardsInitializing":              losesMovingWrites,
	"db.client.shardsLeavingCountTowardsConsistency": losesMovingWrites,
}

const (
	portsAreFixed     = "Services, probes and the operator must find the server"
	losesMovingWrites = "writes could be lost while shards move"
)

// renderConfig has a line for each setting: its dotted path, and its value as YAML. scripts/start.sh nests them.
func renderConfig(name string, spec engine.Spec) (engine.Config, error) {
	endpoints, err := etcdEndpoints(spec.M3DB.EtcdEndpoints)
	if err != nil {
		return engine.Config{}, err
	}
	const service = "db.discovery.config.service."
	settings := map[string]string{
		"coordinator.listenAddress": fmt.Sprintf(`"0.0.0.0:%d"`, coordinatorPort),
		"db.hostID.resolver":        `"environment"`,
		"db.hostID.envVarName":      `"HOLDFAST_ID"`,
		service + "service":         `"m3db"`,
		service + "env":             `"${HOLDFAST_NAMESPACE}/` + name + `"`,
		service + "zone":            strconv.Quote(etcdZone),
		service + "cacheDir":        strconv.Quote(runDir + "/etcd-cache"),
		service + "etcdClusters":    fmt.Sprintf(`[{"zone":%q,"endpoints":%s}]`, etcdZone, endpoints),
	}
	maps.Copy(settings, defaults)
	for _, path := range slices.Sorted(maps.Keys(spec.Config)) {
		if err := checkPath(path, settings); err != nil {
			return engine.Config{}, err
		}
		if settings[path], err = literal(spec.Config[path].Raw); err != nil {
			return engine.Config{}, invalid(configPath.Key(path), "%s", err)
		}
	}
	config := engine.Config{Separator: ": ", Settings: map[string][]string{}}
	for path, value := range settings {
		config.Settings[path] = []string{value}
	}
	return config, nil
}

func checkPath(path string, settings map[string]string) error {
	if !settingPath.MatchString(path) {
		// A whole line may have been pasted here, with a secret.
		return invalid(configPath.Key(leadingWord.FindString(path)),
			`a setting's name is its path in the server's file, from "db." or "coordinator." on, such as db.cache.series.policy`)
	}
	for _, prefix := range slices.Sorted(maps.Keys(reserved)) {
		if path == prefix || holds(prefix, path) {
			return field.Forbidden(configPath.Key(path), reserved[prefix])
		}
	}
	for _, other := range slices.Concat(slices.Sorted(maps.Keys(settings)), slices.Sorted(maps.Keys(reserved))) {
		if holds(path, other) || holds(other, path) {
			return invalid(configPath.Key(path), "overlaps %s; give each setting a key of its own, with its whole path", other)
		}
	}
	return nil
}

func holds(outer, inner string) bool { return strings.HasPrefix(inner, outer+".") }

// literal turns JSON into one line of YAML that the server reads back as the same value.
func literal(raw []byte) (string, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil || value == nil {
		return "", errors.New(`has no value; remove it, or write "" for an empty one`)
	}
	plain, err := json.Marshal(value)
	var line strings.Builder
	for _, r := range string(plain) {
		switch {
		case r == '$':
			line.WriteString("$$") // or the server would put a variable of its environment here
		case r > '~':
			fmt.Fprintf(&line, `\U%08x`, r) // YAML takes some of these for line breaks, and refuses others
		default:
			line.WriteRune(r)
		}
	}
	return line.String(), err
}

func etcdEndpoints(endpoints []string) (string, error) {
	path := specPath.Child("m3db", "etcdEndpoints")
	if len(endpoints) == 0 {
		return "", field.Required(path, "M3DB keeps its placement in an etcd that you run")
	}
	var plain []string
	for i, endpoint := range endpoints {
		at, err := url.Parse(endpoint)
		if err != nil || at.Hostname() == "" || at.Port() == "" || strings.TrimSuffix(endpoint, "/") != "http://"+at.Host {
			return "", invalid(path.Index(i), "must be a URL such as http://etcd:2379, with no password or path; TLS to etcd is not supported")
		}
		plain = append(plain, "http://"+at.Host)
	}
	raw, err := json.Marshal(plain)
	if err != nil {
		return "", err
	}
	return literal(raw)
}

// invalid does not echo the value, which may be a secret in the wrong place.
func invalid(at *field.Path, format string, args ...any) error {
	return field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...))
}
