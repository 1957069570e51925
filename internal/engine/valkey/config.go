package valkey

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// minClients leaves room for the operator, the probes and a few replicas.
const minClients = 16

var (
	configPath  = field.NewPath("spec", "config")
	settingName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)
)

// renderConfig lays the user's settings over the defaults.
func renderConfig(spec engine.Spec) (engine.Config, error) {
	chosen := map[string][]string{}
	spelling := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(spec.Config)) {
		name := canonical(key)
		if !settingName.MatchString(name) {
			// A whole line of a config file may have been pasted here, with its password.
			return engine.Config{}, field.Invalid(configPath.Key(firstWord(key)+"..."), field.OmitValueType{},
				"the name of a setting is one word of letters, digits, '-', '_' and '.'")
		}
		path := configPath.Key(key)
		if reason := owned(name); reason != "" {
			return engine.Config{}, field.Forbidden(path, reason)
		}
		if other, taken := spelling[name]; taken {
			return engine.Config{}, field.Invalid(path, field.OmitValueType{}, "is the same setting as "+other)
		}
		lines, err := readValue(name, spec.Config[key].Raw)
		if err == nil {
			err = fits(name, lines[0], spec)
		}
		if err != nil {
			// No value is echoed: a module's setting may hold a secret.
			return engine.Config{}, field.Invalid(path, field.OmitValueType{}, err.Error())
		}
		chosen[name], spelling[name] = lines, key
	}

	maxmemory := spec.Resources.Limits.Memory().Value() / 3 * 2 / resp.Mebibyte * resp.Mebibyte
	if lines, ok := chosen["maxmemory"]; ok {
		maxmemory, _ = resp.ParseSize(lines[0])
	}
	settings := defaults(spec.Ephemeral, maxmemory)
	if spec.Secrets.TLS != "" {
		maps.Copy(settings, tlsSettings())
	}
	maps.Copy(settings, chosen)
	return engine.Config{Separator: " ", Settings: settings, StampLine: stampSetting + " " + quote(stampPrefix+engine.StampPlaceholder)}, nil
}

func defaults(ephemeral bool, maxmemory int64) map[string][]string {
	settings := map[string][]string{
		"port":                     {strconv.Itoa(Port)},
		"dir":                      {dataDir},
		"protected-mode":           {"no"},
		"maxmemory":                {resp.FormatSize(maxmemory)},
		"repl-backlog-size":        {resp.FormatSize(backlogSize(maxmemory))},
		"repl-diskless-sync-delay": {"0"},
		"repl-ping-replica-period": {"1"},
		"min-replicas-max-lag":     {strconv.Itoa(int(engine.FenceAfter.Seconds()))},
	}
	if ephemeral {
		settings["appendonly"] = []string{"no"}
		settings["save"] = []string{`""`}
	} else {
		settings["appendonly"] = []string{"yes"}
		settings["shutdown-on-sigterm"] = []string{"save"}
	}
	return settings
}

// backlogSize is at most a sixteenth of maxmemory, which the backlog counts against.
func backlogSize(maxmemory int64) int64 {
	if maxmemory == 0 {
		return 32 * resp.Mebibyte
	}
	powerOfTwo := int64(1) << (bits.Len64(uint64(maxmemory)) - 1)
	return min(powerOfTwo/16, 256*resp.Mebibyte)
}

// fits checks a setting against the rest of the spec, and against what the operator needs.
func fits(name, value string, spec engine.Spec) error {
	switch name {
	case "appendonly", "save":
		if spec.Ephemeral && value != "no" && value != `""` {
			return errors.New("needs a volume, and spec.storage is ephemeral")
		}
	case "maxmemory":
		size, _ := resp.ParseSize(value)
		if limit := spec.Resources.Limits.Memory(); !limit.IsZero() && size >= limit.Value() {
			return fmt.Errorf("must be below the memory limit of %s; without it, two thirds of the limit are used", limit)
		}
		if size > 0 && size < resp.Mebibyte {
			return errors.New("is less than an empty server uses; give a unit, as in 512mb")
		}
	case "maxclients":
		if n, err := strconv.Atoi(value); err != nil || n < minClients {
			return fmt.Errorf("must be a whole number, at least %d, as the operator, probes and replicas connect too", minClients)
		}
	}
	return nil
}

var leadingWord = regexp.MustCompile(`^[\w.-]{0,40}`)

func firstWord(text string) string { return leadingWord.FindString(text) }
