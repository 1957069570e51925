package render_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/render"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed overrides.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// specOf returns the smallest valid spec, with the fields of text laid over it.
func specOf(g Gomega, text string) v1alpha1.StatefulClusterSpec {
	spec := v1alpha1.StatefulClusterSpec{Engine: v1alpha1.Valkey, Image: "valkey/valkey:9.1"}
	g.Expect(yaml.UnmarshalStrict([]byte(text), &spec)).To(Succeed())
	return spec
}

func tryRender(g Gomega, podDefaults, spec string) (render.Rendering, error) {
	defaults, err := render.ParsePodDefaults(podDefaults)
	g.Expect(err).NotTo(HaveOccurred())
	return render.Environment{PodDefaults: defaults}.Render(valkey.Valkey, "cache", specOf(g, spec))
}

func mustRender(g Gomega, podDefaults, spec string) render.Rendering {
	rendering, err := tryRender(g, podDefaults, spec)
	g.Expect(err).NotTo(HaveOccurred())
	return rendering
}

// beYAML matches a value by how it is stored.
func beYAML(text string) types.GomegaMatcher { return WithTransform(yaml.Marshal, MatchYAML(text)) }

func TestPodsAreRestrictedAndSpread(t *testing.T) {
	g := NewWithT(t)
	content := mustRender(g, "", "").Content
	pod := content.Pod.Spec
	g.Expect(content.Pod.Labels).To(beYAML(`{holdfast.dev/cluster: cache}`))
	g.Expect(pod.SecurityContext).To(beYAML(`{runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999,
  fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}`))
	g.Expect(pod.Containers[0].SecurityContext).To(beYAML(
		`{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}`))
	g.Expect(pod.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
	g.Expect(pod.EnableServiceLinks).To(HaveValue(BeFalse()))
	g.Expect(pod.TopologySpreadConstraints).To(HaveLen(2))
	g.Expect(pod.TopologySpreadConstraints).To(HaveEach(HaveField("WhenUnsatisfiable", corev1.ScheduleAnyway)))
	g.Expect(content.Budget).To(beYAML(`{maxUnavailable: 1, selector: {matchLabels: {holdfast.dev/cluster: cache}}}`))
}

func TestAPlatformThatAssignsUIDsIsGivenNone(t *testing.T) {
	g := NewWithT(t)
	rendering, err := render.Environment{AssignsUIDs: true}.Render(valkey.Redis, "cache", specOf(g, ""))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(rendering.Content.Pod.Spec.SecurityContext).To(beYAML(
		`{runAsNonRoot: true, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}`))
}

func TestAuthNamesTheSecrets(t *testing.T) {
	g := NewWithT(t)
	for spec, secrets := range map[string]string{
		``: `{operator: cache-operator-auth, clients: cache-auth, generated: true}`,
		`{auth: {disabled: true, usersSecretName: u}, tls: {secretName: t}}`:         `{operator: cache-operator-auth, users: u, tls: t, ca: t}`,
		`{auth: {disabled: true}, tls: {secretName: t, caSecretName: c}, shards: 3}`: `{operator: cache-operator-auth, tls: t, ca: c, mutual: true}`,
		`auth: {secretName: mine}`: `{operator: cache-operator-auth, clients: mine}`,
		`auth: {disabled: true}`:   `{operator: cache-operator-auth}`,
	} {
		g.Expect(mustRender(g, "", spec).Content.Secrets).To(beYAML(secrets))
	}
}

func TestThePodTemplateLiesOverPodDefaults(t *testing.T) {
	g := NewWithT(t)
	pod := mustRender(g, `
metadata: {labels: {team: platform, tier: any}}
spec:
  containers: [{name: logs, image: "logs:1"}, {name: unwanted, image: "unwanted:1"}]`, `
storage: {ephemeral: true}
podTemplate:
  metadata: {labels: {team: shop}}
  spec:
    securityContext: {fsGroup: null}
    topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}]
    volumes: [{name: data, emptyDir: {sizeLimit: 2Gi}}]
    containers:
    - {name: logs, args: [-v]}
    - {name: unwanted, $patch: delete}
    - {name: db, env: [{name: TZ, value: UTC}], readinessProbe: {periodSeconds: 5}, livenessProbe: null}`).Content.Pod

	g.Expect(pod.Labels).To(beYAML(`{holdfast.dev/cluster: cache, team: shop, tier: any}`))
	g.Expect(pod.Spec.SecurityContext.FSGroup).To(BeNil())
	g.Expect(pod.Spec.TopologySpreadConstraints).To(ContainElement(And(
		HaveField("WhenUnsatisfiable", corev1.DoNotSchedule), HaveField("MaxSkew", int32(1)))))
	g.Expect(pod.Spec.Volumes).To(ContainElement(beYAML(`{name: data, emptyDir: {sizeLimit: 2Gi}}`)))
	g.Expect(pod.Spec.Containers).To(HaveExactElements(
		And(HaveField("Name", "db"), HaveField("Env", HaveLen(3)), HaveField("ReadinessProbe.PeriodSeconds", int32(5)),
			HaveField("LivenessProbe", BeNil())),
		beYAML(`{name: logs, image: "logs:1", args: [-v], resources: {}}`)))
}

func TestDefaultResourcesLieUnderTheSpecs(t *testing.T) {
	g := NewWithT(t)
	const defaults = `spec: {containers: [{name: db, resources: {requests: {cpu: 1, memory: 600Mi}, limits: {memory: 900Mi}}}]}`
	for _, c := range []struct{ spec, resources, maxmemory string }{
		{`{}`, `{requests: {cpu: "1", memory: 600Mi}, limits: {memory: 900Mi}}`, "600mb"},
		{`{limits: {memory: 3Gi}, requests: {cpu: 0.5}}`, `{requests: {cpu: 500m, memory: 600Mi}, limits: {memory: 3Gi}}`, "2gb"},
		{`{limits: {memory: 300Mi}}`, `{requests: {cpu: "1", memory: 300Mi}, limits: {memory: 300Mi}}`, "200mb"},
		{`{requests: {memory: 3Gi}}`, `{requests: {cpu: "1", memory: 3Gi}, limits: {memory: 3Gi}}`, "2gb"},
	} {
		content := mustRender(g, defaults, "resources: "+c.spec).Content
		g.Expect(content.Pod.Spec.Containers[0].Resources).To(beYAML(c.resources))
		g.Expect(content.Config.Settings["maxmemory"]).To(ConsistOf(c.maxmemory))
	}
}

func TestTheServiceTemplateReachesClientServicesAndFixedAddressesOnlyTheFirst(t *testing.T) {
	g := NewWithT(t)
	services := mustRender(g, "", `
serviceTemplate:
  metadata: {annotations: {a: b}}
  spec: {type: NodePort, clusterIP: 10.96.0.9, ports: [{port: 6379, nodePort: 30001}]}`).Content.Services
	g.Expect(services).To(beYAML(`
- name: cache
  routed: true
  metadata: {annotations: {a: b}}
  spec:
    type: NodePort
    clusterIP: 10.96.0.9
    selector: {holdfast.dev/cluster: cache}
    ports: [{name: tcp-redis, protocol: TCP, port: 6379, targetPort: 6379, nodePort: 30001}]
- name: cache-read
  metadata: {annotations: {a: b}}
  spec:
    type: NodePort
    selector: {holdfast.dev/cluster: cache, holdfast.dev/role: Replica}
    ports: [{name: tcp-redis, protocol: TCP, port: 6379, targetPort: 6379}]
- name: cache-members
  spec:
    clusterIP: None
    publishNotReadyAddresses: true
    selector: {holdfast.dev/cluster: cache}
    ports: [{name: tcp-redis, protocol: TCP, port: 6379, targetPort: 6379}]`))
}

func TestThePolicyAdmitsClientsPeersAndSidecarPorts(t *testing.T) {
	g := NewWithT(t)
	g.Expect(mustRender(g, "", `
networkPolicy:
  clientsFrom: [{podSelector: {}}]
  peersFrom: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]
podTemplate:
  spec:
    containers: [{name: exporter, image: x, ports: [{containerPort: 9121}, {containerPort: 6379}]}]
    initContainers: [{name: stats, image: x, restartPolicy: Always, ports: [{containerPort: 8125, protocol: UDP}]}]`,
	).Content.Policy).To(beYAML(`
podSelector: {matchLabels: {holdfast.dev/cluster: cache}}
policyTypes: [Ingress]
ingress:
- ports: [{protocol: TCP, port: 6379}]
  from: [{podSelector: {}}]
- ports: [{protocol: TCP, port: 6379}]
  from:
  - podSelector: {matchLabels: {holdfast.dev/cluster: cache}}
  - podSelector: {matchLabels: {app.kubernetes.io/name: holdfast, app.kubernetes.io/component: operator}}
    namespaceSelector: {}
  - ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}
- ports: [{protocol: TCP, port: 9121}, {protocol: UDP, port: 8125}]`))

	g.Expect(mustRender(g, "", "").Content.Policy.Ingress).To(HaveExactElements(
		beYAML(`ports: [{protocol: TCP, port: 6379}]`), HaveField("From", HaveLen(2))))
	g.Expect(mustRender(g, "", "networkPolicy: {disabled: true}").Content.Policy).To(BeNil())
}

func TestChosenHoldsOnlyWhatTheUserSet(t *testing.T) {
	g := NewWithT(t)
	g.Expect(mustRender(g, `spec: {priorityClassName: high, containers: [{name: db, resources: {requests: {cpu: 1}}}]}`, `
resources: {limits: {memory: 1024Mi}}
config: {AppendOnly: yes, slave-lazy-flush: no}
serviceTemplate: {spec: {type: NodePort}}
podTemplate:
  spec:
    terminationGracePeriodSeconds: 300
    containers: [{name: gone, $patch: delete}, {name: logs, image: x}]`).Chosen).To(beYAML(`
config: {settings: {appendonly: ["yes"], replica-lazy-flush: ["no"]}}
services: [{name: cache, spec: {type: NodePort}}, {name: cache-read, spec: {type: NodePort}}]
pod:
  metadata: {}
  spec:
    terminationGracePeriodSeconds: 300
    containers:
    - {name: db, image: "valkey/valkey:9.1", resources: {limits: {memory: 1Gi}}}
    - {name: logs, image: x, resources: {}}`))
}

func TestBadInputNamesItsField(t *testing.T) {
	pod := func(spec string) string { return "podTemplate: {spec: {" + spec + "}}" }
	db := func(fields string) string { return pod("containers: [{name: db, " + fields + "}]") }
	service := func(spec string) string { return "serviceTemplate: {spec: {" + spec + "}}" }
	const inPod, inDB, inService = "podTemplate.spec.", "podTemplate.spec.containers[db].", "serviceTemplate.spec."
	long := strings.Repeat("x", 64<<10)
	for _, c := range [][2]string{
		{`image: "valkey/valkey: 9"`, `image: Invalid value`},
		{`auth: {secretName: mine, disabled: true}`, `auth.secretName: Forbidden`},
		{`auth: {usersSecretName: "user a on >b"}`, `auth.usersSecretName: Invalid value: must be the name`},
		{`tls: {secretName: t, caSecretName: C}`, `tls.caSecretName: Invalid value: must be the name`},
		{`auth: {secretName: cache-operator-auth}`, `auth.secretName: Forbidden`},
		{`auth: {secretName: "Pa$$word"}`, `auth.secretName: Invalid value: must be the name`},
		{`config: {port: 1}`, `config[port]: Forbidden`},
		{`config: {a: ` + long + `}`, `config: Too long`},
		{`config: {a: ` + strings.Repeat("é", 10<<10) + `}`, `config: Too long`},

		{`resources: {limits: {memory: 512m}}`, `resources.limits.memory: Invalid value: "512m": is less than 4Mi`},
		{`resources: {requests: {memory: 512}}`, `resources.requests.memory: Invalid value: "512": is less than 4Mi`},
		{`resources: {limits: {memory: 1GB}}`, `resources.limits.memory: Invalid value: "1GB": must be a quantity`},
		{`resources: {limits: {memory: "1e99"}}`, `resources.limits.memory: Invalid value: "1e99": must be at most`},
		{`resources: {limits: {cpu: 500Mi}}`, `resources.limits.cpu: Invalid value: "500Mi": must be cores`},
		{`resources: {limits: {mem: 1Gi}}`, `resources.limits.mem: Invalid value: unknown resource`},
		{`resources: {limits: {cpu: 1}, requests: {cpu: 2}}`, `resources.requests.cpu: Invalid value: "2": must not be above`},

		{`podTemplate: {metadata: {annotations: {a: ` + long + `}}}`, `podTemplate: Too long`},
		{`podTemplate: {tolerations: []}`, `podTemplate.tolerations: Forbidden: unknown field`},
		{`podTemplate: {labels: {a: b}}`, `podTemplate.labels: Forbidden: unknown field`},
		{`podTemplate: {metadata: {labels: {a: 1}}}`, `podTemplate.metadata.labels[a]: Invalid value: must be a string`},
		{`podTemplate: {metadata: {labels: {a: b c}}}`, `podTemplate.metadata.labels: Invalid value: "b c"`},
		{`podTemplate: {metadata: {labels: {holdfast.dev/role: Primary}}}`, `podTemplate.metadata.labels[holdfast.dev/role]: Forbidden`},
		{`podTemplate: {metadata: {labels: null}}`, `podTemplate.metadata.labels[holdfast.dev/cluster]: Forbidden`},
		{`podTemplate: {metadata: {annotations: {holdfast.dev/lone: cache-1}}}`, `podTemplate.metadata.annotations[holdfast.dev/lone]: Forbidden`},
		{`podTemplate: {metadata: {finalizers: [a]}}`, `podTemplate.metadata: Forbidden`},
		{db(`imagee: x`), inPod + `containers[0].imagee: Forbidden: unknown field`},
		{db(`Image: x`), inPod + `containers[0].Image: Forbidden: unknown field`},
		{db(`env: [{name: A, value: a}, {name: B, value: 1}]`), inPod + `containers[0].env[1].value: Invalid value: must be a string`},
		{db(`ports: [{containerPort: "80"}]`), inPod + `containers[0].ports[0].containerPort: Invalid value: must be a whole number`},
		{db(`resources: {limits: {cpu: "1e999999999"}}`), inPod + `containers[0].resources.limits[cpu]: Invalid value`},
		{db(`$patch: remove`), inPod + `containers[0].$patch: Invalid value`},
		{pod(`tolerations: {key: a}`), inPod + `tolerations: Invalid value: must be a list`},
		{pod(`nodeSelector: {$patch: replace, a: b}`), inPod + `nodeSelector.$patch: Invalid value`},
		{pod(`tolerations: [{$patch: replace}]`), inPod + `tolerations[0].$patch: Forbidden`},
		{pod(`containers: [null]`), inPod + `containers[0]: Required value`},
		{pod(`containers: [{image: x}]`), inPod + `containers[0].name: Required value`},
		{pod(`containers: [{name: valkey}]`), inPod + `containers[valkey].image: Required value: a container that you add`},
		{pod(`containers: null`), inPod + `containers[db]: Forbidden`},
		{pod(`containers: [{$patch: replace}, {name: a, image: x}]`), inPod + `containers[db]: Forbidden`},
		{db(`$patch: delete`), inPod + `containers[db]: Forbidden`},
		{db(`image: other`), inDB + `image: Forbidden: set spec.image`},
		{db(`command: [sh]`), inDB + `command: Forbidden`},
		{db(`args: [--port, "1"]`), inDB + `args: Forbidden`},
		{db(`resources: {limits: {memory: 1Gi}}`), inDB + `resources: Forbidden: set spec.resources`},
		{db(`env: null`), inDB + `env[HOLDFAST_OPERATOR_PASSWORD]: Forbidden`},
		{db(`env: [{name: HOLDFAST_CLIENT_PASSWORD, value: x}]`), inDB + `env[HOLDFAST_CLIENT_PASSWORD]: Forbidden`},
		{db(`ports: null`), inDB + `ports[tcp-redis]: Forbidden`},
		{db(`volumeMounts: [{mountPath: /data, subPath: x}]`), inDB + `volumeMounts[/data]: Forbidden`},
		{db(`volumeMounts: [{mountPath: /data/, name: other}]`), inDB + `volumeMounts[/data/]: Forbidden`},
		{db(`volumeMounts: [{mountPath: /data/appendonlydir, name: other}]`), inDB + `volumeMounts[/data/appendonlydir]: Forbidden`},
		{db(`readinessProbe: null`), inDB + `readinessProbe: Forbidden`},
		{db(`lifecycle: null`), inDB + `lifecycle.preStop: Forbidden`},
		{pod(`volumes: [{name: data, emptyDir: {}}]`), inPod + `volumes[data]: Forbidden`},
		{pod(`volumes: [{name: holdfast-run, emptyDir: {medium: null}}]`), inPod + `volumes[holdfast-run]: Forbidden`},
		{pod(`restartPolicy: Never`), inPod + `restartPolicy: Forbidden`},
		{pod(`activeDeadlineSeconds: 60`), inPod + `activeDeadlineSeconds: Forbidden`},

		{`serviceTemplate: {type: NodePort}`, `serviceTemplate.type: Forbidden: unknown field`},
		{`serviceTemplate: {metadata: {name: other}}`, `serviceTemplate.metadata.name: Forbidden`},
		{service(`selector: {a: b}`), inService + `selector: Forbidden`},
		{service(`type: ExternalName`), inService + `type: Unsupported value`},
		{service(`clusterIP: None`), inService + `clusterIP: Forbidden`},
		{service(`ports: [{port: 6379, targetPort: 1}]`), inService + `ports[6379]: Forbidden`},
		{service(`ports: [{port: 6380}]`), inService + `ports[6380].name: Required value`},
		{service(`ports: [{port: 6379, nodePort: 30001}]`), inService + `ports[6379].nodePort: Forbidden`},

		{`networkPolicy: {disabled: true, clientsFrom: [{podSelector: {}}]}`, `networkPolicy.disabled: Forbidden`},
		{`networkPolicy: {clientsFrom: [{}]}`, `networkPolicy.clientsFrom[0]: Invalid value`},
		{`networkPolicy: {clientsFrom: [{podSelector: {app: a}}]}`, `networkPolicy.clientsFrom[0].podSelector.app: Forbidden: unknown field`},
		{`networkPolicy: {clientsFrom: [{podSelector: {matchLabels: {app: null}}}]}`, `networkPolicy.clientsFrom[0].podSelector.matchLabels.app: Required value`},
		{`networkPolicy: {clientsFrom: [{namespaceSelector: {}, podSelector: null}]}`, `networkPolicy.clientsFrom[0].podSelector: Required value`},
		{`networkPolicy: {peersFrom: [{ipBlock: {cidr: 10.0.0.1}}]}`, `networkPolicy.peersFrom[0].ipBlock.cidr: Invalid value`},
		{`networkPolicy: {peersFrom: [{ipBlock: {cidr: 10.0.0.0/24, except: [10.0.1.0/28]}}]}`, `networkPolicy.peersFrom[0].ipBlock.except[0]: Invalid value`},
	} {
		t.Run(c[1], func(t *testing.T) {
			g := NewWithT(t)
			_, err := tryRender(g, "", c[0])
			g.Expect(err).To(MatchError(HavePrefix("spec." + c[1])))
		})
	}
}

func TestBadPodDefaultsNameTheVariableAndTheField(t *testing.T) {
	g := NewWithT(t)
	for text, message := range map[string]string{
		`spec: [`:                `: yaml: `,
		`{spec: {}, spec: {}}`:   `: yaml: `,
		`words`:                  `: Invalid value: must be a map`,
		`spec: {toleration: []}`: `.spec.toleration: Forbidden: unknown field`,
		`spec: {containers: [{name: db, image: x}]}`:                            `.spec.containers[db].image: Forbidden`,
		`spec: {containers: [{name: logs}]}`:                                    `.spec.containers[logs].image: Required`,
		`spec: {containers: [{name: db, resources: {limits: {memory: 512m}}}]}`: `.spec.containers[db].resources.limits.memory: Invalid`,
		`metadata: {annotations: {a: ` + strings.Repeat("x", 64<<10) + `}}`:     `: Too long`,
	} {
		_, err := render.ParsePodDefaults(text)
		g.Expect(err).To(MatchError(HavePrefix("POD_DEFAULTS" + message)))
	}
	g.Expect(render.ParsePodDefaults(" \n# nothing\n")).To(BeNil())
}

func TestRenderingIsPureAndIgnoresWhatReachesNoPod(t *testing.T) {
	fields := []string{
		`config: {hz: 20, save: [900 1], MaxClients: 100, maxmemory: 100Mi}`,
		`config: {port: 1, dir: a, bind: b}`,
		`resources: {limits: {memory: 1Gi, cpu: 2}, requests: {cpu: 0.5}}`,
		`resources: {limits: {a: 1, b: 1, c: 1}}`,
		`storage: {ephemeral: true}`,
		`auth: {disabled: true}`,
		`podTemplate: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: z, image: z, ports: [{containerPort: 1}]}, {name: a, image: a}]}}`,
		`podTemplate: {metadata: {labels: {a: a a, b: b b, c: c c}}}`,
		`serviceTemplate: {spec: {type: NodePort, ports: [{port: 6379, nodePort: 30001}, {port: 1, name: a}]}}`,
		`networkPolicy: {clientsFrom: [{podSelector: {matchLabels: {a: b, c: d}}}]}`,
	}
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		topLevel := func(field string) string { return strings.Split(field, ":")[0] }
		spec := specOf(g, strings.Join(rapid.SliceOfDistinct(rapid.SampledFrom(fields), topLevel).Draw(t, "fields"), "\n"))
		environment := render.Environment{AssignsUIDs: rapid.Bool().Draw(t, "assignsUIDs")}
		outcome := func() string {
			before := spec.DeepCopy()
			rendering, err := environment.Render(valkey.Valkey, "cache", spec)
			g.Expect(&spec).To(Equal(before))
			stored, _ := json.Marshal(rendering)
			return fmt.Sprint(string(stored), err)
		}
		first := outcome()
		spec.Replicas = rapid.Int32Range(1, 100).Draw(t, "replicas")
		spec.Stopped, spec.Rollout.Paused = rapid.Bool().Draw(t, "stopped"), rapid.Bool().Draw(t, "paused")
		spec.Storage.Size, spec.Storage.StorageClassName = v1alpha1.Quantity(rapid.String().Draw(t, "size")), new("fast")
		g.Expect(outcome()).To(Equal(first))
	})
}

func TestNoMixOfDirectivesBreaksTheDatabaseContainer(t *testing.T) {
	list := func(items ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(items), 0, 4), func(drawn []string) string {
			return "[" + strings.Join(drawn, ", ") + "]"
		})
	}
	envs := list(`{name: A}`, `{name: B, value: b}`, `{name: A, $patch: delete}`, `{$patch: replace}`, `{name: HOLDFAST_OPERATOR_PASSWORD}`)
	ours := mustRender(NewWithT(t), "", "").Content.Pod.Spec.Containers[0]
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		env := envs.Draw(t, "env")
		containers := list(`{name: db, env: `+env+`}`, `{name: a, image: a, env: `+env+`}`, `{name: db}`, `{name: b, image: b}`,
			`{name: a, $patch: delete}`, `{name: db, $patch: delete}`, `{$patch: replace}`).Draw(t, "containers")
		rendering, err := tryRender(g, `spec: {containers: [{name: a, image: a, env: [{name: A}, {name: A}]}]}`,
			`podTemplate: {spec: {containers: `+containers+`}}`)
		if err != nil {
			g.Expect(err.Error()).To(HavePrefix("spec.podTemplate"))
			return
		}
		db := rendering.Content.Pod.Spec.Containers[0]
		g.Expect(db.Env).To(ContainElements(ours.Env))
		db.Env = ours.Env
		g.Expect(db).To(Equal(ours))
	})
}

func FuzzAPatchIsAppliedOrRefusedWithItsPath(f *testing.F) {
	for _, seed := range []string{
		`{"spec":{"containers":[{"name":"db","env":[{"name":"A","value":"b"},{"name":"A","$patch":"delete"}]}]}}`,
		`{"spec":{"containers":[{"$patch":"replace"}],"volumes":[{"name":"a","emptyDir":{"sizeLimit":1}}]}}`,
		`{"spec":{"ports":[{"port":1,"name":"a","targetPort":"b"}],"$patch":"replace"}}`,
		`{"metadata":{"finalizers":[],"labels":{"$patch":"delete"}}}`, `{"$patch":"delete"}`, `null`, `[]`,
	} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, patch []byte, forPod bool) {
		g := NewWithT(t)
		spec := specOf(g, "{podTemplate: {}, serviceTemplate: {}}")
		target, path := spec.ServiceTemplate, "spec.serviceTemplate"
		if forPod {
			target, path = spec.PodTemplate, "spec.podTemplate"
		}
		target.Raw = patch
		rendering, err := render.Environment{}.Render(valkey.Valkey, "cache", spec)
		if err != nil {
			g.Expect(err.Error()).To(HavePrefix(path))
			return
		}
		g.Expect(rendering.Content.Pod.Spec.Containers[0]).To(And(HaveField("Name", "db"), HaveField("Image", spec.Image)))
	})
}
