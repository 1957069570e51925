// Package dragonfly renders and drives Dragonfly servers.
//
// The replicated topology needs servers that start parked. Dragonfly loads its snapshot only as a primary, so here
// a parked server is a primary that lets in nobody but the operator: its other ACL users are switched off.
package dragonfly

import (
	"embed"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// adminPort serves the probes, and metrics.
const adminPort = 9999

// The ACL users that scripts/start.sh sets up, beside the operator's.
const (
	clientUser  = "default"
	replicaUser = resp.OperatorUser + "-replica"
	// steppedDownUser is switched off. That it exists is Server.SteppedDown.
	steppedDownUser = resp.OperatorUser + "-stepped-down"
)

//go:embed scripts/*.sh
var scripts embed.FS

// Renderer implements engine.Renderer.
type Renderer struct{}

// Render implements engine.Renderer.
func (Renderer) Render(name string, spec engine.Spec) (engine.Content, error) {
	if spec.Secrets.Users != "" {
		return engine.Content{}, field.Forbidden(field.NewPath("spec", "auth", "usersSecretName"),
			"Dragonfly's users are switched off to keep clients from a member with stale data, so it has only the default one")
	}
	config, err := renderConfig(spec)
	if err != nil {
		return engine.Content{}, err
	}
	script := func(parts ...string) *corev1.ExecAction {
		return resp.Script(scripts, variables(spec.Secrets), parts...)
	}
	content := resp.Content(name, spec, config, resp.Scripts{
		Start: script("secrets", "start"), Ready: script("secrets", "follow", "ready"), Alive: script("alive"), Stop: script("stop"),
	}, engine.PodIPEnv())
	db := &content.Pod.Spec.Containers[0]
	db.Ports = append(db.Ports, corev1.ContainerPort{Name: "admin", ContainerPort: adminPort, Protocol: corev1.ProtocolTCP})
	return content, nil
}

// variables begin each script. The folder of a Secret that is not in use is empty.
func variables(secrets engine.Secrets) string {
	var auth, tls string
	if secrets.Clients != "" {
		auth = engine.AuthDir
	}
	if secrets.TLS != "" {
		tls = engine.TLSDir
	}
	return fmt.Sprintf("admin_port=%d operator_user=%s replica_user=%s stepped_down_user=%s auth=%s tls=%s",
		adminPort, resp.OperatorUser, replicaUser, steppedDownUser, auth, tls)
}
