package cassandra

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
)

func specOf(g Gomega, text string) *v1alpha1.StatefulClusterSpec {
	spec := &v1alpha1.StatefulClusterSpec{Image: "cassandra:5.0"}
	g.Expect(yaml.UnmarshalStrict([]byte(text), spec)).To(Succeed())
	return spec
}

func rendered(g Gomega, spec string) (engine.Content, error) {
	rendering, err := render.Environment{}.Render(Renderer{}, "orders", *specOf(g, spec))
	return rendering.Content, err
}

func settingsOf(g Gomega, content engine.Content, err error) (settings map[string]any) {
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.UnmarshalStrict([]byte(content.Config.File()), &settings)).To(Succeed())
	return settings
}

func TestTheJVMFollowsTheResources(t *testing.T) {
	for resources, want := range map[string][]string{
		"{}":                                   {"1024M", "200M", "MaxDirectMemorySize=512M", "ActiveProcessorCount=2 "},
		"{limits: {memory: 16Gi, cpu: 3500m}}": {"8192M", "400M", "MaxDirectMemorySize=4096M", "ActiveProcessorCount=4 "},
		"{requests: {memory: 1Gi, cpu: 100m}}": {"512M", "100M", "MaxDirectMemorySize=256M", "ActiveProcessorCount=1 "},
		"{requests: {memory: 2Gi, cpu: 2}, limits: {memory: 256Gi}}": {"31744M", "200M", "MaxDirectMemorySize=65536M", "ActiveProcessorCount=2 "},
	} {
		g := NewWithT(t)
		content, err := rendered(g, "resources: "+resources)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(content.Pod.Spec.Containers[0].Env).To(ContainElements(
			corev1.EnvVar{Name: "HOLDFAST_HEAP", Value: want[0]}, corev1.EnvVar{Name: "HOLDFAST_YOUNG", Value: want[1]},
			HaveField("Value", And(ContainSubstring(want[2]), ContainSubstring(want[3]))),
		), resources)
	}
}

func TestBadSpecsAreRefusedByField(t *testing.T) {
	for spec, fault := range map[string]string{
		"resources: {limits: {memory: 512Mi}}":           "spec.resources.limits.memory",
		"auth: {usersSecretName: users}":                 "spec.auth.usersSecretName",
		"cassandra: {datacenter: 'a b'}":                 "spec.cassandra.datacenter",
		`cassandra: {datacenter: "a'"}`:                  "spec.cassandra.datacenter",
		"cassandra: {additionalSeeds: [a, '$(id)']}":     "spec.cassandra.additionalSeeds[1]",
		"cassandra: {additionalSeeds: ['a:7000']}":       "spec.cassandra.additionalSeeds[0]",
		`cassandra: {additionalSeeds: ["fe80::1%';id"]}`: "spec.cassandra.additionalSeeds[0]",
		"config: {seed_provider: []}":                    "spec.config[seed_provider]",
		"config: {authenticator: AllowAllAuthenticator}": "spec.config[authenticator]",
		"config: {client_encryption_options.enabled: 0}": "spec.config[client_encryption_options.enabled]",
		`config: {"a: 1\nrpc_address": 1}`:               "spec.config[a]",
		"config: {concurrent_reads: null}":               "spec.config[concurrent_reads]",
	} {
		g := NewWithT(t)
		g.Expect(rendered(g, spec)).Error().To(MatchError(HavePrefix(fault+":")), spec)
	}
}

func TestAuthenticationIsOnUnlessDisabled(t *testing.T) {
	g := NewWithT(t)
	content, err := rendered(g, "{}")
	g.Expect(settingsOf(g, content, err)).To(HaveKeyWithValue("authenticator", "PasswordAuthenticator"))
	content, err = rendered(g, "auth: {disabled: true}")
	g.Expect(settingsOf(g, content, err)).NotTo(HaveKey("authenticator"))
}

func TestWithTLSPeersMustShowACertificate(t *testing.T) {
	g := NewWithT(t)
	content, err := rendered(g, "tls: {secretName: tls}")
	g.Expect(settingsOf(g, content, err)).To(And(
		HaveKeyWithValue("client_encryption_options", And(HaveKeyWithValue("enabled", true), HaveKeyWithValue("optional", false))),
		HaveKeyWithValue("server_encryption_options", And(HaveKeyWithValue("require_client_auth", true), HaveKeyWithValue("optional", false))),
	))
	g.Expect(content.Secrets.Mutual).To(BeTrue())
}

func TestOnlyPeriodicSyncGetsAPeriod(t *testing.T) {
	g := NewWithT(t)
	content, err := rendered(g, "config: {commitlog_sync: batch}")
	g.Expect(settingsOf(g, content, err)).NotTo(HaveKey("commitlog_sync_period"))
}

func TestAnyTextStaysTextInTheConfig(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\"'\\\n\r\u0085\u2028\x00\x7f: #&*!|>{}[],a")))).Draw(t, "text")
		value := map[string]any{"k" + text: []any{text, true, 1.5}}
		raw, err := json.Marshal(value)
		g.Expect(err).NotTo(HaveOccurred())

		content, err := Renderer{}.Render("orders", engine.Spec{
			Config: map[string]apiextensionsv1.JSON{"setting": {Raw: raw}}, Cassandra: v1alpha1.CassandraSpec{ClusterName: "c" + text},
		})

		settings := settingsOf(g, content, err)
		g.Expect(settings).To(And(HaveKeyWithValue("setting", value), HaveKeyWithValue("cluster_name", "c"+text)))
		g.Expect(strings.Count(content.Config.File(), "\n")).To(Equal(len(settings)))
	})
}

func TestEditsThatARingCouldNotSurviveAreRefused(t *testing.T) {
	g := NewWithT(t)
	was := specOf(g, "{}")
	g.Expect(Check(specOf(g, "auth: {disabled: true}"), was)).To(MatchError(HavePrefix("spec.auth.disabled")))
	g.Expect(Check(specOf(g, "config: {num_tokens: 8}"), was)).To(MatchError(HavePrefix("spec.config[num_tokens]")))
	g.Expect(Check(specOf(g, "config: {num_tokens: 16}"), was)).To(Succeed())
	g.Expect(Check(specOf(g, "config: {num_tokens: 8}"), nil)).To(Succeed())
}

func TestScriptsParseAndSurviveTheKubelet(t *testing.T) {
	g := NewWithT(t)
	content, err := rendered(g, "{}")
	g.Expect(err).NotTo(HaveOccurred())
	db := content.Pod.Spec.Containers[0]
	for _, command := range [][]string{db.Command, db.ReadinessProbe.Exec.Command, remote} {
		g.Expect(exec.CommandContext(t.Context(), "bash", "-nc", command[2]).CombinedOutput()).To(BeEmpty())
		g.Expect(command[2]).NotTo(MatchRegexp(`\$\$|\$\([A-Z_]+\)`), "the kubelet would expand that")
	}
}
