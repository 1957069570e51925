// Package m3db renders and drives M3DB nodes, each with a coordinator embedded.
//
// The ring is the placement, which the nodes keep in an etcd of the user's. Each rack is an isolation group.
package m3db

import (
	"embed"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// The server's default ports, of those that are used here.
const (
	coordinatorPort        = 7201
	coordinatorMetricsPort = 7203
	rpcPort                = 9000
	healthPort             = 9002
	debugPort              = 9004
)

const (
	dataDir   = "/var/lib/m3db"
	configDir = "/etc/holdfast"
	runDir    = "/run/holdfast"
	// userID is any but root, which the stock image runs as and the server does not need.
	userID = 1000
)

// minMemory is a little more than a node takes with no data.
var minMemory = resource.MustParse("2Gi")

//go:embed scripts/*.sh
var scripts embed.FS

// Renderer implements engine.Renderer.
type Renderer struct{}

// Render implements engine.Renderer.
func (Renderer) Render(name string, spec engine.Spec) (engine.Content, error) {
	if err := refuseSecrets(spec.Secrets); err != nil {
		return engine.Content{}, err
	}
	config, err := renderConfig(name, spec)
	if err != nil {
		return engine.Content{}, err
	}
	limits, err := runtimeLimits(spec.Resources.Limits)
	if err != nil {
		return engine.Content{}, err
	}
	clients, rpc := port("http", coordinatorPort), port("tcp-rpc", rpcPort)
	members := engine.MembersService(name, rpc)
	container := corev1.Container{
		Name:    v1alpha1.DatabaseContainer,
		Image:   spec.Image,
		Command: engine.Script(scripts, fmt.Sprintf("data=%s run=%s config=%s/config members=%s", dataDir, runDir, configDir, members.Name), "start").Command,
		Env: append([]corev1.EnvVar{
			fieldEnv("HOLDFAST_POD", "metadata.name"),
			fieldEnv("HOLDFAST_NAMESPACE", "metadata.namespace"),
			// That would take a capability.
			{Name: "SKIP_PROCESS_LIMITS_RAISE", Value: "true"},
		}, limits...),
		Ports: []corev1.ContainerPort{
			clients, port("http-metrics", coordinatorMetricsPort), rpc, port("http-health", healthPort), port("http-debug", debugPort),
		},
		Resources: spec.Resources,
		VolumeMounts: []corev1.VolumeMount{
			{Name: engine.DataVolume, MountPath: dataDir},
			{Name: "holdfast-config", MountPath: configDir, ReadOnly: true},
			{Name: "holdfast-run", MountPath: runDir},
		},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: readiness()},
			PeriodSeconds: 2, TimeoutSeconds: 10, FailureThreshold: 2,
		},
		// Only a server that says nothing for over two minutes is restarted. This check needs neither etcd nor data.
		LivenessProbe: &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health", Port: intstr.FromInt32(healthPort)}},
			InitialDelaySeconds: 15, PeriodSeconds: 15, TimeoutSeconds: 15, FailureThreshold: 10,
		},
		// The server closes its ports at once, so Services are given a moment to turn away first.
		Lifecycle:                &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", "2"}}}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	return engine.Content{
		Config: config,
		Port:   coordinatorPort,
		Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{container},
			Volumes: []corev1.Volume{
				{Name: "holdfast-config", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
					Items: []corev1.DownwardAPIVolumeFile{engine.AnnotationFile("config", engine.ConfigAnnotation)},
				}}},
				{Name: "holdfast-run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(userID)), RunAsGroup: new(int64(userID))},
		}},
		Services:  []engine.Service{engine.AnyMemberService(name, clients), members},
		Secrets:   engine.Secrets{Operator: spec.Secrets.Operator},
		Unguarded: true,
	}, nil
}

func refuseSecrets(secrets engine.Secrets) error {
	if secrets.Generated {
		secrets.Clients = ""
	}
	if named := secrets.Sources(); len(named) > 0 {
		return field.Forbidden(named[0].Field, "M3DB has no passwords, and Holdfast sets up no TLS for it; limit who may connect with spec.networkPolicy")
	}
	return nil
}

// runtimeLimits tell the server's Go runtime of the container's limits, which it does not look up.
func runtimeLimits(limits corev1.ResourceList) (env []corev1.EnvVar, err error) {
	if cpu := limits.Cpu(); !cpu.IsZero() {
		env = append(env, corev1.EnvVar{Name: "GOMAXPROCS", Value: strconv.FormatInt(cpu.Value(), 10)}) // Value rounds up
	}
	if memory := limits.Memory(); !memory.IsZero() {
		if memory.Cmp(minMemory) < 0 {
			return nil, field.Invalid(specPath.Child("resources", "limits", "memory"), memory.String(), "M3DB needs at least "+minMemory.String())
		}
		// The rest is for the index and files, which are mapped outside the heap.
		env = append(env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: fmt.Sprintf("%dMiB", memory.Value()/4*3>>20)})
	}
	return env, nil
}

func readiness() *corev1.ExecAction {
	return engine.Script(scripts, fmt.Sprintf("data=%s run=%s node=http://127.0.0.1:%d placement=http://127.0.0.1:%d%s query='http://127.0.0.1:%[4]d%[6]s'",
		dataDir, runDir, healthPort, coordinatorPort, placementPath, emptyQueryPath), "ready")
}

func port(name string, number int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: number, Protocol: corev1.ProtocolTCP}
}

func fieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// Canonical implements engine.Renderer.
func (Renderer) Canonical(setting string) string { return setting }

// Live implements engine.Tuning. A node reads its config only at its start.
func (Renderer) Live(string) bool { return false }

// Resettable implements engine.Tuning.
func (Renderer) Resettable(string) bool { return false }

// Capacity implements engine.Tuning.
func (Renderer) Capacity(engine.Config) int64 { return engine.Unlimited }
