// Package valkey renders and drives Valkey and Redis servers.
package valkey

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// Port is where servers listen, for clients and replicas alike.
	Port = 6379
	// operatorUser is the ACL user of the operator, replication and probes.
	operatorUser = resp.OperatorUser
	// stockID is the user and group of the stock images, which name no USER.
	stockID = 999
	dataDir = "/data"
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
	// Service meshes and monitors know the protocol by this name, whatever the flavour.
	port := corev1.ContainerPort{Name: "tcp-redis", ContainerPort: Port, Protocol: corev1.ProtocolTCP}
	content := engine.Content{
		Config: config,
		Port:   Port,
		Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers:      []corev1.Container{r.container(spec, port)},
			Volumes:         volumes(spec),
			SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(stockID)), RunAsGroup: new(int64(stockID))},
			// The last save of a large data set takes minutes.
			TerminationGracePeriodSeconds: new(int64(300)),
		}},
		Services: []engine.Service{
			engine.WriteService(name, port), engine.ReadService(name, port), engine.MembersService(name, port),
		},
	}
	if r.sharded {
		shard(name, &content)
	}
	return content, nil
}

func (r Renderer) container(spec engine.Spec, port corev1.ContainerPort) corev1.Container {
	role, checks, stop := "role", []string{"ready"}, "stop"
	if r.sharded {
		role, checks, stop = "shard_role", []string{"ready", "shard_ready"}, "shard_stop"
	}
	start, ready := r.script("secrets", "ephemeral", role, "start"), r.script(slices.Concat([]string{"secrets", "follow"}, checks)...)
	if !spec.Ephemeral {
		start, ready = r.script("secrets", "mode", "volume", role, "start"), r.script(slices.Concat([]string{"secrets", "follow", "mode"}, checks, []string{"switch"})...)
	}
	env := []corev1.EnvVar{
		engine.PasswordEnv("HOLDFAST_OPERATOR_PASSWORD", spec.Secrets.Operator),
		{Name: "HOLDFAST_SECRET_KEYS", Value: strings.Join(spec.Secrets.Keys(), " ")},
	}
	_, secretMounts := engine.SecretVolumes(spec.Secrets)
	return corev1.Container{
		Name:       v1alpha1.DatabaseContainer,
		Image:      spec.Image,
		Command:    start.Command,
		WorkingDir: dataDir,
		Env:        env,
		Ports:      []corev1.ContainerPort{port},
		Resources:  spec.Resources,
		VolumeMounts: append([]corev1.VolumeMount{
			{Name: engine.DataVolume, MountPath: dataDir},
			{Name: "holdfast-config", MountPath: "/etc/holdfast", ReadOnly: true},
			{Name: "holdfast-run", MountPath: "/run/holdfast"},
		}, secretMounts...),
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: ready},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 3,
		},
		// Only a server that says nothing for over two minutes is restarted.
		LivenessProbe: &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{Exec: r.script("alive")},
			InitialDelaySeconds: 15, PeriodSeconds: 15, TimeoutSeconds: 15, FailureThreshold: 10,
		},
		Lifecycle:                &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: r.script(stop)}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func volumes(spec engine.Spec) []corev1.Volume {
	volumes := []corev1.Volume{
		{Name: "holdfast-config", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{
				engine.AnnotationFile("config", engine.ConfigAnnotation),
				engine.AnnotationFile("lone", engine.LoneAnnotation),
				engine.FieldFile("name", "metadata.name"),
			},
		}}},
		// Passwords and keys are written here, so it is memory.
		{Name: "holdfast-run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{
			Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("4Mi")),
		}}},
	}
	if spec.Ephemeral {
		volumes = append(volumes, corev1.Volume{
			Name: engine.DataVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
		})
	}
	secrets, _ := engine.SecretVolumes(spec.Secrets)
	return append(volumes, secrets...)
}

//go:embed scripts/*.sh
var scripts embed.FS

// script joins files of scripts/ into one command. It leaves out comments and layout,
// so that a better comment is not a change to anyone's pods.
func (r Renderer) script(parts ...string) *corev1.ExecAction {
	lines := []string{fmt.Sprintf("server=%[1]s-server cli=%[1]s-cli port=%d user=%s", r.flavour, Port, operatorUser)}
	for _, part := range append([]string{"common"}, parts...) {
		text, err := scripts.ReadFile("scripts/" + part + ".sh")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				lines = append(lines, line)
			}
		}
	}
	return &corev1.ExecAction{Command: []string{"sh", "-c", strings.Join(lines, "\n")}}
}
