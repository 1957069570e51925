package dragonfly

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// memoryPerThread is the maxmemory without which the server exits at its start.
	memoryPerThread = 256 * resp.Mebibyte
	maxThreads      = 1024
	// minClients leaves room for the operator and a few replicas, each of which has a connection for every thread.
	minClients = 64
)

var (
	configPath  = field.NewPath("spec", "config")
	flagName    = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]{0,127}$`)
	leadingWord = regexp.MustCompile(`^[\w.-]{0,40}`)
	cronFields  = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
)

// renderConfig lays the user's flags over the defaults. Each line, behind two dashes, is one of a flag file.
func renderConfig(spec engine.Spec) (engine.Config, error) {
	chosen, paths, err := readFlags(spec)
	if err != nil {
		return engine.Config{}, err
	}
	flags := defaults(spec)
	maps.Copy(flags, chosen)
	if err := size(flags, paths, spec.Resources); err != nil {
		return engine.Config{}, err
	}
	config := engine.Config{Separator: "=", Settings: map[string][]string{}, StampLine: stampFlag + "=" + engine.StampPlaceholder}
	for name, value := range flags {
		config.Settings[name] = []string{value}
	}
	return config, nil
}

func defaults(spec engine.Spec) map[string]string {
	flags := map[string]string{
		"port":                      strconv.Itoa(resp.Port),
		"admin_port":                strconv.Itoa(adminPort),
		"primary_port_http_enabled": "false",
		"version_check":             "false",
		"logtostderr":               "true",
		"dir":                       resp.DataDir,
		"dbfilename":                "",
		"masteruser":                replicaUser,
		// REPLICAOF replies only once it has connected.
		"master_connect_timeout_ms": "1000",
		// A second guard for replicas, as a lone member does not start parked.
		"break_replication_on_master_restart": "true",
	}
	if !spec.Ephemeral {
		flags["dbfilename"], flags["snapshot_cron"] = "dump", "*/5 * * * *"
	}
	if spec.Secrets.TLS != "" {
		// No CA is named, as the server would then demand a certificate of every client.
		flags["tls"], flags["tls_replication"], flags["no_tls_on_admin_port"] = "true", "true", "true"
		flags["tls_cert_file"] = path.Join(engine.TLSDir, v1alpha1.CertificateKey)
		flags["tls_key_file"] = path.Join(engine.TLSDir, v1alpha1.PrivateKeyKey)
	}
	return flags
}

// size fills in memory and threads, which the server would otherwise take from its node, and checks that they fit together.
func size(flags map[string]string, paths map[string]*field.Path, resources corev1.ResourceRequirements) error {
	limit := resources.Limits.Memory()
	memory, chosen := resp.ParseSize(flags["maxmemory"])
	switch {
	case chosen && !limit.IsZero() && memory >= limit.Value():
		return invalid(paths["maxmemory"], fmt.Errorf("must be below the memory limit of %s; without it, four fifths of the limit are used", limit))
	case !chosen && !limit.IsZero():
		if memory = limit.Value() / 5 * 4 / resp.Mebibyte * resp.Mebibyte; memory < memoryPerThread {
			return field.Invalid(field.NewPath("spec", "resources", "limits", "memory"), limit.String(), "Dragonfly needs at least 320Mi")
		}
		flags["maxmemory"] = resp.FormatSize(memory)
	}
	most := int64(maxThreads)
	if memory > 0 {
		most = min(most, memory/memoryPerThread)
	}
	if text, chosen := flags["proactor_threads"]; chosen {
		if threads, err := strconv.ParseInt(text, 10, 64); err != nil || threads < 1 || threads > most {
			return invalid(paths["proactor_threads"], fmt.Errorf("must be from 1 to %d, as each thread needs 256Mi of maxmemory", most))
		}
		return nil
	}
	cores := cmp.Or(resources.Limits.Cpu().Value(), resources.Requests.Cpu().Value(), 1) // Value rounds up
	flags["proactor_threads"] = strconv.FormatInt(min(cores, most), 10)
	return nil
}

// readFlags returns the user's flags, and where the spec has each.
func readFlags(spec engine.Spec) (flags map[string]string, paths map[string]*field.Path, err error) {
	flags, paths = map[string]string{}, map[string]*field.Path{}
	for _, key := range slices.Sorted(maps.Keys(spec.Config)) {
		name, at := canonical(key), configPath.Key(key)
		if !flagName.MatchString(name) {
			// A whole argument may have been pasted here, with its password.
			return nil, nil, invalid(configPath.Key(leadingWord.FindString(key)+"..."),
				errors.New("the name of a flag is one word of letters, digits, '_' and '-'"))
		}
		if reason := refusal(name); reason != "" {
			return nil, nil, field.Forbidden(at, reason)
		}
		if other, taken := paths[name]; taken {
			return nil, nil, invalid(at, fmt.Errorf("is the same flag as %s", other))
		}
		if flags[name], err = readValue(name, spec.Config[key].Raw); err != nil {
			return nil, nil, invalid(at, err)
		}
		paths[name] = at
	}
	if spec.Ephemeral && flags["snapshot_cron"] != "" {
		return nil, nil, invalid(paths["snapshot_cron"], errors.New("needs a volume, and spec.storage is ephemeral"))
	}
	return flags, paths, nil
}

var booleans = map[string]string{"yes": "true", "true": "true", "no": "false", "false": "false"}

// readValue turns a flag's JSON into the rest of its line. A flag file has no quoting: all of that is the value.
func readValue(name string, raw []byte) (string, error) {
	items, _, err := resp.ReadItems(raw)
	if err != nil {
		return "", err
	}
	text := strings.Join(items, ",")
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("must be one line; give each flag a key of its own")
	}
	text = cmp.Or(booleans[strings.ToLower(text)], text)
	switch name {
	case "maxmemory":
		return readMemory(text)
	case "snapshot_cron":
		return readSchedule(text)
	case "maxclients":
		if n, err := strconv.ParseUint(text, 10, 32); err != nil || n < minClients {
			return "", fmt.Errorf("must be a whole number, at least %d, as the operator and replicas connect too", minClients)
		}
	}
	// The server does not read Kubernetes' units.
	if bytes, isSize := resp.ParseSize(text); isSize && strings.HasSuffix(text, "i") {
		return strconv.FormatInt(bytes, 10), nil
	}
	return text, nil
}

func readMemory(text string) (string, error) {
	if strings.TrimRight(text, "kmgtKMGT") != text {
		text += "b" // to Dragonfly, 1G is a power of two
	}
	bytes, isSize := resp.ParseSize(text)
	if !isSize || bytes < memoryPerThread {
		return "", errors.New("must be a size such as 512mb, 2gb or 2Gi, and at least 256mb")
	}
	return resp.FormatSize(bytes), nil
}

func readSchedule(text string) (string, error) {
	if text == "" || text == "false" {
		return "", nil
	}
	text = strings.Join(strings.Fields(text), " ")
	if _, err := cronFields.Parse("TZ=UTC " + text); err != nil {
		return "", errors.New(`must be the five fields of cron, such as "*/5 * * * *", or "" for a snapshot only at a clean stop`)
	}
	return text, nil
}

// invalid does not echo the value, which may be a secret in the wrong place.
func invalid(at *field.Path, err error) error {
	return field.Invalid(at, field.OmitValueType{}, err.Error())
}
