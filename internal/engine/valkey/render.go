// Package valkey renders and drives Valkey and Redis servers.
package valkey

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// Port is where servers listen, for clients and replicas alike.
	Port = resp.Port
	// operatorUser is the ACL user of the operator, replication and probes.
	operatorUser = resp.OperatorUser
	dataDir      = resp.DataDir
)

// Renderer renders one flavour of the server.
type Renderer struct {
	flavour string
	sharded bool
}

// The flavours. They differ only in the names of their programs.
var (
	Valkey = Renderer{flavour: "valkey"}
	Redis  = Renderer{flavour: "redis"}
)

// Render implements engine.Renderer.
func (r Renderer) Render(name string, spec engine.Spec) (engine.Content, error) {
	config, err := renderConfig(spec)
	if err != nil {
		return engine.Content{}, err
	}
	secretKeys := corev1.EnvVar{Name: "HOLDFAST_SECRET_KEYS", Value: strings.Join(spec.Secrets.Keys(), " ")}
	content := resp.Content(name, spec, config, r.scripts(spec), secretKeys)
	if r.sharded {
		shard(name, &content)
	}
	return content, nil
}

func (r Renderer) scripts(spec engine.Spec) resp.Scripts {
	role, checks, stop := "role", []string{"ready"}, "stop"
	if r.sharded {
		role, checks, stop = "shard_role", []string{"ready", "shard_ready"}, "shard_stop"
	}
	if spec.Ephemeral {
		return resp.Scripts{
			Start: r.script("secrets", "ephemeral", role, "start"),
			Ready: r.script(slices.Concat([]string{"secrets", "follow"}, checks)...),
			Alive: r.script("alive"), Stop: r.script(stop),
		}
	}
	return resp.Scripts{
		Start: r.script("secrets", "mode", "volume", role, "start"),
		Ready: r.script(slices.Concat([]string{"secrets", "follow", "mode"}, checks, []string{"switch"})...),
		Alive: r.script("alive"), Stop: r.script("mode", stop, "rest"),
	}
}

//go:embed scripts/*.sh
var scripts embed.FS

func (r Renderer) script(parts ...string) *corev1.ExecAction {
	return resp.Script(scripts, fmt.Sprintf("server=%[1]s-server cli=%[1]s-cli port=%d user=%s", r.flavour, Port, operatorUser), parts...)
}
