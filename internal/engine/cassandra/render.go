// Package cassandra renders and drives Apache Cassandra 4.1 and 5.0, on the stock image.
//
// What a member sees of the ring is read over CQL. All that changes the ring takes nodetool, which the driver starts
// in the pod and leaves to run. The pod's scripts and the driver leave each other notes in files: see notes.go.
package cassandra

import (
	"cmp"
	"embed"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

const (
	clientPort = 9042
	peerPort   = 7000
	// stockID is the user and group of the stock image, which names no USER.
	stockID = 999

	defaultDatacenter = "dc1"
	// defaultRack is what Cassandra calls the members of a cluster with no racks.
	defaultRack = "rack1"
	// clientRole is the superuser whose password is in the clients' Secret.
	clientRole = "admin"
)

//go:embed scripts/*.sh
var scripts embed.FS

var (
	specPath       = field.NewPath("spec")
	datacenterName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)
)

func datacenterOf(spec v1alpha1.CassandraSpec) string {
	return cmp.Or(spec.Datacenter, defaultDatacenter)
}

// operatorRole differs by datacenter, as each has an operator's password of its own.
func operatorRole(datacenter string) string { return "holdfast-" + datacenter }

// Renderer implements engine.Renderer.
type Renderer struct{}

// Render implements engine.Renderer.
func (Renderer) Render(name string, spec engine.Spec) (engine.Content, error) {
	if err := checkSpec(spec); err != nil {
		return engine.Content{}, err
	}
	config, err := renderConfig(name, spec)
	if err != nil {
		return engine.Content{}, err
	}
	jvm, err := jvmEnv(spec.Resources)
	if err != nil {
		return engine.Content{}, err
	}
	secrets := spec.Secrets
	secrets.Mutual = secrets.TLS != ""
	secretVolumes, secretMounts := engine.SecretVolumes(engine.Secrets{TLS: secrets.TLS, CA: secrets.CA})

	client := corev1.ContainerPort{Name: "tcp-cql", ContainerPort: clientPort, Protocol: corev1.ProtocolTCP}
	members := engine.MembersService(name, client)
	variables := variables(members.Name, spec)
	// There is no liveness probe: the only port to try is closed for as long as a join takes, which can be hours.
	container := corev1.Container{
		Name:    v1alpha1.DatabaseContainer,
		Image:   spec.Image,
		Command: bash(variables, "keystore", "seal", "start"),
		Env: append([]corev1.EnvVar{
			engine.PasswordEnv("HOLDFAST_OPERATOR_PASSWORD", secrets.Operator), engine.PodIPEnv(), engine.LabelEnv("HOLDFAST_RACK", v1alpha1.RackLabel),
		}, jvm...),
		Ports:     []corev1.ContainerPort{client, {Name: "tcp-peers", ContainerPort: peerPort, Protocol: corev1.ProtocolTCP}},
		Resources: spec.Resources,
		VolumeMounts: append([]corev1.VolumeMount{
			{Name: engine.DataVolume, MountPath: "/var/lib/cassandra"},
			{Name: "holdfast-config", MountPath: "/etc/holdfast", ReadOnly: true},
			{Name: "holdfast-run", MountPath: "/run/holdfast"},
			{Name: "logs", MountPath: "/var/log/cassandra"},
			{Name: "tmp", MountPath: "/tmp"},
		}, secretMounts...),
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: bash(variables, "keystore", "ready")}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 3,
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	return engine.Content{
		Config:  config,
		Port:    clientPort,
		Secrets: secrets,
		Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers:      []corev1.Container{container},
			Volumes:         append(volumes(), secretVolumes...),
			SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(stockID)), RunAsGroup: new(int64(stockID))},
			// The server drains when it is told to stop, and flushing takes minutes on a busy one.
			TerminationGracePeriodSeconds: new(int64(600)),
		}},
		Services: []engine.Service{engine.AnyMemberService(name, client), members},
	}, nil
}

// checkSpec admits only names that mean nothing to a shell, a properties file or CQL.
func checkSpec(spec engine.Spec) error {
	path := specPath.Child("cassandra")
	if spec.Secrets.Users != "" {
		return field.Forbidden(specPath.Child("auth", "usersSecretName"), "Cassandra keeps its roles in the database: log in as admin, and use CREATE ROLE")
	}
	if !datacenterName.MatchString(datacenterOf(spec.Cassandra)) {
		return field.Invalid(path.Child("datacenter"), spec.Cassandra.Datacenter, "must begin with a letter or digit, and have only those, '_', '.' and '-'")
	}
	for i, seed := range spec.Cassandra.AdditionalSeeds {
		if address, err := netip.ParseAddr(seed); (err != nil || address.Zone() != "") && len(validation.IsDNS1123Subdomain(strings.TrimSuffix(seed, "."))) > 0 {
			return field.Invalid(path.Child("additionalSeeds").Index(i), seed, "must be a host name in lower case or an IP address, with no port")
		}
	}
	return nil
}

// variables begin each of the pod's scripts.
func variables(members string, spec engine.Spec) string {
	datacenter := datacenterOf(spec.Cassandra)
	var role, tls string
	if spec.Secrets.Clients != "" {
		role = operatorRole(datacenter)
	}
	if spec.Secrets.TLS != "" {
		tls = "yes"
	}
	return fmt.Sprintf("datacenter=%s default_rack=%s members_service=%s additional_seeds='%s' operator_role=%s tls=%s",
		datacenter, defaultRack, members, strings.Join(spec.Cassandra.AdditionalSeeds, " "), role, tls)
}

func bash(first string, parts ...string) []string {
	command := engine.Script(scripts, first, append([]string{"common"}, parts...)...).Command
	command[0] = "bash"
	return command
}

func volumes() []corev1.Volume {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	return []corev1.Volume{
		{Name: "holdfast-config", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{engine.AnnotationFile("config", engine.ConfigAnnotation)},
		}}},
		// The TLS key is written here, so it is memory.
		{Name: "holdfast-run", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{
			Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("4Mi")),
		}}},
		{Name: "logs", VolumeSource: scratch},
		{Name: "tmp", VolumeSource: *scratch.DeepCopy()},
	}
}
