package cassandra

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

const defaultTokens = "16"

var (
	configPath  = specPath.Child("config")
	settingName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,127}$`)
	leadingWord = regexp.MustCompile(`^[\w.-]{0,40}`)
)

// reserved lists the settings that the spec cannot have, by the reason why.
var reserved = map[string][]string{
	"set spec.cassandra.clusterName instead":                 {"cluster_name"},
	"set spec.cassandra.additionalSeeds instead":             {"seed_provider"},
	"set spec.racks instead":                                 {"endpoint_snitch"},
	"set spec.auth instead":                                  {"authenticator", "role_manager"},
	"set spec.tls instead":                                   {"client_encryption_options", "server_encryption_options"},
	"it holds passwords, and the spec is no place for those": {"transparent_data_encryption_options"},
	"the operator decides how a member joins":                {"auto_bootstrap", "initial_token", "partitioner"},
	"the operator decides where a member listens": {
		"listen_address", "listen_interface", "broadcast_address", "rpc_address", "rpc_interface", "broadcast_rpc_address",
		"storage_port", "ssl_storage_port", "native_transport_port", "native_transport_port_ssl", "start_native_transport",
	},
	"all data is on the member's volume": {
		"data_file_directories", "local_system_data_file_directory", "commitlog_directory", "hints_directory", "saved_caches_directory",
	},
}

// renderConfig lays the user's settings over the defaults. Each makes one line of cassandra.yaml.
func renderConfig(name string, spec engine.Spec) (engine.Config, error) {
	settings := defaults(name, spec)
	for _, setting := range slices.Sorted(maps.Keys(spec.Config)) {
		if !settingName.MatchString(setting) {
			return engine.Config{}, field.Invalid(configPath.Key(leadingWord.FindString(setting)), field.OmitValueType{},
				"must be a top-level key of cassandra.yaml: lower-case letters, digits and '_'")
		}
		for why, names := range reserved {
			if slices.Contains(names, setting) {
				return engine.Config{}, field.Forbidden(configPath.Key(setting), why)
			}
		}
		value := decode(spec.Config[setting].Raw)
		if value == nil {
			return engine.Config{}, field.Required(configPath.Key(setting), "give it a value, or remove it")
		}
		settings[setting] = flow(value)
	}
	// The server needs a period in this mode, and refuses one in the others.
	if settings["commitlog_sync"] == `"periodic"` && settings["commitlog_sync_period_in_ms"] == "" {
		settings["commitlog_sync_period"] = cmp.Or(settings["commitlog_sync_period"], `"10000ms"`)
	}
	config := engine.Config{Separator: ": ", Settings: map[string][]string{}}
	for setting, value := range settings {
		config.Settings[setting] = []string{value}
	}
	return config, nil
}

// defaults are those of the stock file, where leaving a setting out would mean something else.
func defaults(name string, spec engine.Spec) map[string]string {
	settings := map[string]string{
		"cluster_name":        strconv.QuoteToASCII(cmp.Or(spec.Cassandra.ClusterName, name)),
		"partitioner":         `"org.apache.cassandra.dht.Murmur3Partitioner"`,
		"endpoint_snitch":     `"GossipingPropertyFileSnitch"`,
		"num_tokens":          defaultTokens,
		"commitlog_sync":      `"periodic"`,
		"disk_failure_policy": `"stop"`,
	}
	if spec.Secrets.Clients != "" {
		settings["authenticator"], settings["authorizer"] = `"PasswordAuthenticator"`, `"CassandraAuthorizer"`
		// system_auth has three copies from the start, so that no repair has to spread it. A quorum would shut everyone out
		// of a ring of one, and a local level out of a new datacenter.
		settings["auth_read_consistency_level"], settings["auth_write_consistency_level"] = `"ONE"`, `"ONE"`
	}
	if spec.Secrets.TLS != "" {
		// 4.1 has a default password, with which it would try to decrypt the key.
		const stores = `"ssl_context_factory": {"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"}, ` +
			`"keystore": "/run/holdfast/keystore.pem", "keystore_password": null, ` +
			`"truststore": "` + engine.TLSDir + "/" + v1alpha1.CAKey + `", "truststore_password": null, "optional": false`
		settings["client_encryption_options"] = `{"enabled": true, ` + stores + `}`
		settings["server_encryption_options"] = `{"internode_encryption": "all", "require_client_auth": true, ` + stores + `}`
	}
	return settings
}

// decode returns nil for null, and for what is no JSON.
func decode(raw []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// flow writes YAML of one line and of ASCII alone, since YAML takes some other characters for line breaks.
func flow(value any) string {
	var items []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.QuoteToASCII(value) // YAML has each of Go's escapes
	case []any:
		for _, item := range value {
			items = append(items, flow(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, flow(key)+": "+flow(value[key]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	default:
		return fmt.Sprint(value)
	}
}

// Check refuses the edits that a ring could not survive. was is nil until it may have formed.
func Check(spec, was *v1alpha1.StatefulClusterSpec) error {
	tokens := func(spec *v1alpha1.StatefulClusterSpec) string {
		return cmp.Or(strings.Trim(string(spec.Config["num_tokens"].Raw), `"`), defaultTokens)
	}
	switch {
	case was == nil:
		return nil
	case spec.Auth.Disabled != was.Auth.Disabled:
		return field.Forbidden(specPath.Child("auth", "disabled"), "cannot change once the ring has formed, as the roles are made at its first start")
	case tokens(spec) != tokens(was):
		return field.Forbidden(configPath.Key("num_tokens"), fmt.Sprintf("cannot change from %s: a member does not start with another number than it joined with", tokens(was)))
	default:
		return nil
	}
}

// Canonical implements engine.Renderer.
func (Renderer) Canonical(setting string) string { return setting }

// Live implements engine.Tuning. What JMX can set cannot be tied to a config, so every setting takes a restart.
func (Renderer) Live(string) bool { return false }

// Resettable implements engine.Tuning.
func (Renderer) Resettable(string) bool { return false }

// Capacity implements engine.Tuning. The data is on disk.
func (Renderer) Capacity(engine.Config) int64 { return engine.Unlimited }
