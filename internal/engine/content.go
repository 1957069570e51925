package engine

import (
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Spec is the part of a cluster's spec that a Renderer sees. It does not say how many members there are.
type Spec struct {
	Image     string
	Ephemeral bool
	Resources corev1.ResourceRequirements
	Config    map[string]apiextensionsv1.JSON
	Secrets   Secrets
	Cassandra v1alpha1.CassandraSpec
	M3DB      v1alpha1.M3DBSpec
}

// Content is every spec that the operator deploys for a cluster. Its JSON is stored in the revision log.
type Content struct {
	Config Config `json:"config,omitzero"`
	// Pod lacks what is added to it for each group: the group, revision and config, and the claim for DataVolume.
	Pod      corev1.PodTemplateSpec           `json:"pod,omitzero"`
	Services []Service                        `json:"services,omitempty"`
	Budget   policyv1.PodDisruptionBudgetSpec `json:"budget,omitzero"`
	// BudgetPerGroup gives each group a budget of its own, narrowed to its pods.
	BudgetPerGroup bool `json:"budgetPerGroup,omitempty"`
	// Policy admits the operator as a peer that selects OperatorLabels in every namespace.
	// That is narrowed to the operator's own namespace when the policy is applied.
	Policy *networkingv1.NetworkPolicySpec `json:"policy,omitempty"`
	// Unguarded is true where Port gives full control to whoever reaches it. By default, Policy then admits only the cluster's namespace.
	Unguarded bool `json:"unguarded,omitempty"`
	// Port is where the operator reaches a server.
	Port int32 `json:"port,omitempty"`
	// Secrets are those of the Spec, unless the Renderer names others.
	Secrets Secrets `json:"secrets,omitzero"`
}

// Secrets names the Secrets that pods read.
type Secrets struct {
	// Operator is for the operator, replication and probes. It is always generated.
	Operator string `json:"operator,omitempty"`
	// Clients is empty where clients need no password.
	Clients string `json:"clients,omitempty"`
	// Generated is false where Clients is the user's own Secret.
	Generated bool `json:"generated,omitempty"`
	// Users is empty where there is only the default user.
	Users string `json:"users,omitempty"`
	// TLS holds the certificate and its key, and CA, which may be the same Secret, what signed it. Without TLS, both are empty.
	TLS string `json:"tls,omitempty"`
	CA  string `json:"ca,omitempty"`
	// Mutual is true where members also show that certificate when they connect to each other.
	Mutual bool `json:"mutual,omitempty"`
}

// Service is one of a cluster's Services.
type Service struct {
	Name     string             `json:"name"`
	Metadata metav1.ObjectMeta  `json:"metadata,omitzero"`
	Spec     corev1.ServiceSpec `json:"spec,omitzero"`
	// Routed means that the selector is narrowed to the one member that a Route op names.
	Routed bool `json:"routed,omitempty"`
}

// Config is a config file, kept by setting so that a change can be named.
type Config struct {
	// Separator stands between a setting and its value.
	Separator string `json:"separator,omitempty"`
	// Settings holds values in the file's own syntax. Each value makes one line.
	Settings map[string][]string `json:"settings,omitempty"`
	// StampLine ends the file, with StampPlaceholder standing for the Stamp. It sets something harmless that
	// the server can be asked for. Without it, no setting is changed in place.
	StampLine string `json:"stampLine,omitempty"`
}

// Stamp identifies a Config. A server reports the one that it has, be that from its file or from a Configure.
type Stamp string

// StampPlaceholder is replaced in Config.StampLine.
const StampPlaceholder = "{stamp}"

// Stamp returns a positive number of 31 bits, which any server has a setting for. It is empty without a StampLine.
func (c Config) Stamp() Stamp {
	if c.StampLine == "" {
		return ""
	}
	return Stamp(strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(c.lines()))%math.MaxInt32+1), 10))
}

// File returns the text of the config file.
func (c Config) File() string {
	if c.StampLine == "" {
		return c.lines()
	}
	return c.lines() + strings.ReplaceAll(c.StampLine, StampPlaceholder, string(c.Stamp())) + "\n"
}

func (c Config) lines() string {
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		for _, value := range c.Settings[name] {
			file.WriteString(name + c.Separator + value + "\n")
		}
	}
	return file.String()
}

// Since returns the settings that differ from those of an earlier config. One that is gone has no values.
func (c Config) Since(before Config) map[string][]string {
	changed := map[string][]string{}
	for _, settings := range []map[string][]string{before.Settings, c.Settings} {
		for name := range settings {
			if !slices.Equal(before.Settings[name], c.Settings[name]) {
				changed[name] = c.Settings[name]
			}
		}
	}
	return changed
}

// What a rendered pod can count on being given.
const (
	// ConfigAnnotation holds Config.File.
	ConfigAnnotation = "holdfast.dev/config"
	// LoneAnnotation holds the name of the group's only member, and is absent where there are several.
	// That pod may start serving with no word from the operator.
	LoneAnnotation = "holdfast.dev/lone"
	// DataVolume is the member's claim, unless the pod has a volume of this name.
	DataVolume = "data"
)

// OperatorLabels are on the operator's own pods.
func OperatorLabels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": "holdfast", "app.kubernetes.io/component": "operator"}
}
