package resp

import (
	"io/fs"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

const (
	// Port is where servers listen, for clients, replicas and the operator.
	Port = 6379
	// DataDir is where the member's volume is mounted.
	DataDir = "/data"
	// stockID is the user and group of the stock images, which name no USER.
	stockID = 999
)

// Scripts are what a server's container runs.
type Scripts struct{ Start, Ready, Alive, Stop *corev1.ExecAction }

// Content returns the pod and Services of a server. Its scripts find the config, the lone member's name and the pod's own
// in /etc/holdfast, and may write to /run/holdfast. The container has the operator's password, and then env.
func Content(name string, spec engine.Spec, config engine.Config, scripts Scripts, env ...corev1.EnvVar) engine.Content {
	// Service meshes and monitors know the protocol by this name, whatever the engine.
	port := corev1.ContainerPort{Name: "tcp-redis", ContainerPort: Port, Protocol: corev1.ProtocolTCP}
	secrets, secretMounts := engine.SecretVolumes(spec.Secrets)
	container := corev1.Container{
		Name:       v1alpha1.DatabaseContainer,
		Image:      spec.Image,
		Command:    scripts.Start.Command,
		WorkingDir: DataDir,
		Env:        append([]corev1.EnvVar{engine.PasswordEnv("HOLDFAST_OPERATOR_PASSWORD", spec.Secrets.Operator)}, env...),
		Ports:      []corev1.ContainerPort{port},
		Resources:  spec.Resources,
		VolumeMounts: append([]corev1.VolumeMount{
			{Name: engine.DataVolume, MountPath: DataDir},
			{Name: "holdfast-config", MountPath: "/etc/holdfast", ReadOnly: true},
			{Name: "holdfast-run", MountPath: "/run/holdfast"},
		}, secretMounts...),
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: scripts.Ready},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 3,
		},
		// Only a server that says nothing for over two minutes is restarted.
		LivenessProbe: &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{Exec: scripts.Alive},
			InitialDelaySeconds: 15, PeriodSeconds: 15, TimeoutSeconds: 15, FailureThreshold: 10,
		},
		Lifecycle:                &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: scripts.Stop}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	return engine.Content{
		Config: config,
		Port:   Port,
		Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers:      []corev1.Container{container},
			Volumes:         append(volumes(spec), secrets...),
			SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(stockID)), RunAsGroup: new(int64(stockID))},
			// The last save of a large data set takes minutes.
			TerminationGracePeriodSeconds: new(int64(300)),
		}},
		Services: []engine.Service{
			engine.WriteService(name, port), engine.ReadService(name, port), engine.MembersService(name, port),
		},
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
	return volumes
}

// Script is engine.Script, with scripts/common.sh ahead of the parts.
func Script(files fs.FS, first string, parts ...string) *corev1.ExecAction {
	return engine.Script(files, first, append([]string{"common"}, parts...)...)
}
