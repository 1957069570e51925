package m3db

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
)

// specOf lays a few fields, in YAML, over a spec that is sound.
func specOf(g Gomega, fields string) *v1alpha1.StatefulClusterSpec {
	spec := &v1alpha1.StatefulClusterSpec{
		Engine: v1alpha1.M3DB, Image: "m3dbnode", Replicas: 1, Racks: []v1alpha1.Rack{{Name: "a"}, {Name: "b"}, {Name: "c"}},
		M3DB: v1alpha1.M3DBSpec{EtcdEndpoints: []string{"http://etcd:2379"}},
	}
	g.Expect(yaml.UnmarshalStrict([]byte(fields), spec)).To(Succeed())
	return spec
}

func rendered(g Gomega, fields string) (engine.Content, error) {
	rendering, err := render.Environment{}.Render(Renderer{}, "metrics", *specOf(g, fields))
	return rendering.Content, err
}

// pod runs a container's scripts on this machine, with a folder for its volumes and programs that stand in for the image's.
type pod struct {
	Gomega
	engine.Content
	dir string
}

func newPod(t *testing.T, fields string) pod {
	p := pod{Gomega: NewWithT(t), dir: t.TempDir()}
	var err error
	p.Content, err = rendered(p, fields)
	p.Expect(err).NotTo(HaveOccurred())
	for _, dir := range []string{dataDir, configDir, runDir} {
		p.Expect(os.MkdirAll(p.dir+dir, 0o700)).To(Succeed())
	}
	p.write(configDir+"/config", p.Config.File())
	p.write("m3dbnode", "#!/bin/sh\n"+`echo "$HOLDFAST_ID $3 $4"; cat "$2"`)
	p.write("sync", "#!/bin/sh")
	return p
}

func (p pod) write(path, text string) {
	p.Expect(os.WriteFile(filepath.Join(p.dir, path), []byte(text), 0o700)).To(Succeed())
}

func (p pod) run(command []string) (string, error) {
	script := strings.NewReplacer("="+dataDir, "="+p.dir+dataDir, "="+runDir, "="+p.dir+runDir, "="+configDir, "="+p.dir+configDir).Replace(command[2])
	shell := exec.Command("sh", "-c", script)
	shell.Env = []string{"PATH=" + p.dir + ":" + os.Getenv("PATH"), "HOLDFAST_POD=metrics-a-0", "HOLDFAST_NAMESPACE=team"}
	output, err := shell.CombinedOutput()
	return string(output), err
}

// start returns the id and last arguments that the server gets, and its config file.
func (p pod) start() (arguments []string, file string) {
	output, err := p.run(p.Pod.Spec.Containers[0].Command)
	p.Expect(err).NotTo(HaveOccurred(), output)
	first, file, _ := strings.Cut(output, "\n")
	return strings.Fields(first), file
}

// readAsServer parses YAML, and then puts variables into its text.
func readAsServer(g Gomega, text string) (value any) {
	parsed, err := yaml.YAMLToJSONStrict([]byte(text))
	g.Expect(err).NotTo(HaveOccurred(), text)
	expanded := os.Expand(string(parsed), func(name string) string { return map[string]string{"$": "$", "HOLDFAST_NAMESPACE": "team"}[name] })
	g.Expect(json.Unmarshal([]byte(expanded), &value)).To(Succeed())
	return value
}

func TestServerGetsTheSettingsNestedOverSafeDefaults(t *testing.T) {
	p := newPod(t, `config: {db.client.connectTimeout: 9s, db.logging.fields: {note: "a: ${HOME} # b\nc: d"}, coordinator.limits.perQuery.maxFetchedSeries: 5000}`)

	_, file := p.start()

	p.Expect(json.Marshal(readAsServer(p, file))).To(MatchYAML(`
coordinator:
  listenAddress: 0.0.0.0:7201
  limits: {perQuery: {maxFetchedSeries: 5000}}
db:
  client: {connectTimeout: 9s, readConsistencyLevel: majority, writeConsistencyLevel: majority}
  discovery:
    config:
      service:
        cacheDir: /run/holdfast/etcd-cache
        env: team/metrics
        etcdClusters: [{zone: embedded, endpoints: ["http://etcd:2379"]}]
        service: m3db
        zone: embedded
  hostID: {resolver: environment, envVarName: HOLDFAST_ID}
  logging: {fields: {note: "a: ${HOME} # b\nc: d"}}
  repair: {enabled: true}`))
}

func TestAnyTextReachesTheServerUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		pieces := rapid.SampledFrom([]string{"$", "${HOLDFAST_NAMESPACE}", "$HOME", "\n", "\r", "\u0085", "\u2028", "\x7f", "\x00", `"`, `\`, " #", ": ", "---", "*a"})
		text := strings.Join(rapid.SliceOf(rapid.OneOf(pieces, rapid.String())).Draw(t, "text"), "")
		value := map[string]any{"key": []any{text, 1.5, true}}
		raw, _ := json.Marshal(value) // it has nothing that could fail

		line, err := literal(raw)

		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(line).To(MatchRegexp(`^[ -~]+$`))
		g.Expect(readAsServer(g, line)).To(Equal(value))
	})
}

func TestNodeKeepsItsIDExactlyAsLongAsItsVolume(t *testing.T) {
	p := newPod(t, "")
	first, _ := p.start()
	p.Expect(first).To(HaveExactElements(MatchRegexp(`^metrics-a-0-[0-9a-f]{8}$`), "id="+first[0], "host=metrics-a-0.metrics-members.team.svc"))

	again, _ := p.start()
	p.Expect(again).To(Equal(first))

	p.Expect(os.RemoveAll(p.dir + dataDir)).To(Succeed())
	p.Expect(os.Mkdir(p.dir+dataDir, 0o700)).To(Succeed())
	emptied, _ := p.start()
	p.Expect(emptied[0]).NotTo(Equal(first[0]))
}

func TestNodeIsReadyOnlyWhileItCountsForAQuorum(t *testing.T) {
	p := newPod(t, "")
	arguments, _ := p.start()
	// ready probes a node that fails at one path, and has shards in those states.
	ready := func(failing string, states ...shardState) bool {
		self := instance{ID: engine.NodeID(arguments[0])}
		for _, state := range states {
			self.Shards = append(self.Shards, shard{State: state})
		}
		instances := map[engine.NodeID]instance{"other": {ID: "other", Shards: []shard{{State: available, SourceID: self.ID}}}}
		if states != nil {
			instances[self.ID] = self
		}
		reply, _ := json.Marshal(placement{Instances: instances}) // it has nothing that could fail
		p.write("curl", "#!/bin/sh\ncase $* in *"+failing+"*) exit 22;; esac; echo '"+string(reply)+"'")
		_, err := p.run(p.Pod.Spec.Containers[0].ReadinessProbe.Exec.Command)
		return err == nil
	}

	p.Expect(ready("nothing")).To(BeFalse(), "outside the placement")
	p.Expect(ready("nothing", initializing)).To(BeFalse(), "joining")
	for _, failing := range []string{"/bootstrapped", "/placement", "/query"} {
		p.Expect(ready(failing, available)).To(BeFalse(), "starting, and failing at %s", failing)
	}
	p.Expect(ready("nothing", available)).To(BeTrue())
	p.Expect(ready("/bootstrapped", initializing, available)).To(BeTrue(), "taking more shards")
	p.Expect(ready("/placement", available)).To(BeTrue(), "without etcd")
	p.Expect(ready("nothing", leaving)).To(BeFalse(), "leaving")
	p.Expect(ready("http", available)).To(BeFalse(), "hung")
	p.start()
	p.Expect(ready("/bootstrapped", available)).To(BeFalse(), "restarted")
}

func TestOnlyTheNamespaceReachesTheCoordinatorByDefault(t *testing.T) {
	g := NewWithT(t)
	clients := func(fields string) ([]byte, error) {
		content, err := rendered(g, fields)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(content.Secrets.Clients).To(BeEmpty(), "no password is generated, as none would be asked for")
		return json.Marshal(content.Policy.Ingress[0])
	}

	g.Expect(clients("")).To(MatchYAML("{from: [{podSelector: {}}], ports: [{port: 7201, protocol: TCP}]}"))
	g.Expect(clients("networkPolicy: {clientsFrom: [{namespaceSelector: {}}]}")).To(MatchYAML("{from: [{namespaceSelector: {}}], ports: [{port: 7201, protocol: TCP}]}"))
}

func TestRuntimeFollowsTheLimits(t *testing.T) {
	p := newPod(t, "resources: {limits: {cpu: 1500m, memory: 4Gi}}")
	p.Expect(p.Pod.Spec.Containers[0].Env).To(ContainElements(corev1.EnvVar{Name: "GOMAXPROCS", Value: "2"}, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "3072MiB"}))
}

func TestBadSpecIsRefusedByField(t *testing.T) {
	for fields, want := range map[string]string{
		"auth: {secretName: mine}":                                      "spec.auth.secretName: Forbidden",
		"auth: {usersSecretName: mine}":                                 "spec.auth.usersSecretName: Forbidden",
		"tls: {secretName: mine}":                                       "spec.tls.secretName: Forbidden",
		"resources: {limits: {memory: 1Gi}}":                            "spec.resources.limits.memory",
		"config: {db.bootstrap.mode: prefer_peers}":                     "spec.config[db.bootstrap.mode]: Forbidden",
		"config: {db.bootstrap: {mode: prefer_peers}}":                  "overlaps db.bootstrap.mode",
		"config: {db.hostID.value: a}":                                  "spec.config[db.hostID.value]: Forbidden",
		"config: {db.client: {readConsistencyLevel: one}}":              "overlaps db.client.",
		"config: {db.cache: {}, db.cache.series.policy: lru}":           "spec.config[db.cache.series.policy]: Invalid value: overlaps db.cache",
		"config: {db: {gcPercentage: 50}}":                              "spec.config[db]",
		`config: {"db.a: hunter2\ndb.b": 1}`:                            "spec.config[db.a]",
		"config: {db.gcPercentage: null}":                               "has no value",
		"m3db: {etcdEndpoints: []}":                                     "spec.m3db.etcdEndpoints: Required",
		"m3db: {etcdEndpoints: ['etcd:2379']}":                          "spec.m3db.etcdEndpoints[0]",
		"m3db: {etcdEndpoints: ['https://etcd:2379']}":                  "TLS to etcd is not supported",
		"m3db: {etcdEndpoints: ['http://root:hunter2@etcd:2379']}":      "spec.m3db.etcdEndpoints[0]",
		"racks: [{name: a}, {name: b}]":                                 "spec.racks",
		"{replicas: 5, m3db: {numberOfShards: 4}}":                      "spec.replicas",
		"m3db: {namespaces: [{name: ../a}]}":                            "spec.m3db.namespaces[0].name",
		"m3db: {namespaces: [{name: a, retention: 1w}]}":                "spec.m3db.namespaces[0].retention",
		"m3db: {namespaces: [{name: a, retention: 0d}]}":                "spec.m3db.namespaces[0].retention",
		"m3db: {namespaces: [{name: a, retention: 1h, blockSize: 2h}]}": "at least the block size",
		"m3db: {namespaces: [{name: a}, {name: b, retention: 30d}]}":    "spec.m3db.namespaces[1].resolution",
		"m3db: {namespaces: [{name: a, resolution: 1m}]}":               "spec.m3db.namespaces: Required",
	} {
		g := NewWithT(t)
		_, err := rendered(g, fields)
		if err == nil {
			err = Check(specOf(g, fields), nil)
		}
		g.Expect(err).To(MatchError(ContainSubstring(want)), fields)
		g.Expect(err.Error()).NotTo(ContainSubstring("hunter2"))
	}
}

func TestNamespacesCanOnlyBeAdded(t *testing.T) {
	g := NewWithT(t)
	edit := func(namespaces string) error {
		return Check(specOf(g, "m3db: {namespaces: ["+namespaces+"]}"), specOf(g, ""))
	}

	g.Expect(edit("{name: year, retention: 365d, resolution: 5m}, {name: default, retention: 2d, blockSize: 2h}")).To(Succeed())
	g.Expect(edit("{name: default, retention: 3d}")).To(MatchError(HavePrefix("spec.m3db.namespaces[default]: Forbidden")))
	g.Expect(edit("{name: other}")).To(MatchError(HavePrefix("spec.m3db.namespaces[default]: Forbidden")))
}
