package valkey

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/internal/engine"
)

// typedConfig reads spec.config as kubectl and the API server would pass it on.
func typedConfig(t *testing.T, text string) (config map[string]apiextensionsv1.JSON) {
	NewWithT(t).Expect(yaml.Unmarshal([]byte(text), &config)).To(Succeed())
	return config
}

func specWithLimit(t *testing.T, limit, config string) engine.Spec {
	return engine.Spec{
		Config:    typedConfig(t, config),
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}},
	}
}

// configAsTyped says what each setting becomes in the file, and what a server then reports.
var configAsTyped = []struct{ typed, line, reported string }{
	{`appendonly: yes`, `appendonly yes`, "yes"},
	{`appendonly: off`, `appendonly no`, "no"},
	{`appendonly: "True"`, `appendonly yes`, "yes"},
	{`appendfsync: no`, `appendfsync no`, "no"},
	{`MaxClients: 500`, `maxclients 500`, "500"},
	{`maxclients: "500"`, `maxclients 500`, "500"},
	{`hash-max-ziplist-entries: 1e6`, `hash-max-listpack-entries 1000000`, "1000000"},
	{`list-max-listpack-size: -3`, `list-max-listpack-size -3`, "-3"},
	{`slowlog-max-len: 9223372036854775807`, `slowlog-max-len 9223372036854775807`, "9223372036854775807"},
	{`slave-lazy-flush: true`, `replica-lazy-flush yes`, "yes"},
	{`lua-time-limit: 100`, `busy-reply-threshold 100`, "100"},
	{`maxmemory: 1Gi`, `maxmemory 1gb`, "1073741824"},
	{`maxmemory: 1024MB`, `maxmemory 1gb`, "1073741824"},
	{`maxmemory: 1.5 GiB`, `maxmemory 1536mb`, "1610612736"},
	{`maxmemory: 1G`, `maxmemory 1000000000`, "1000000000"},
	{`maxmemory: "010485760"`, `maxmemory 10mb`, "10485760"},
	{`maxmemory: 0`, `maxmemory 0`, "0"},
	{`maxmemory-clients: 10%`, `maxmemory-clients 10%`, "10%"},
	{`stream-node-max-bytes: 8Ki`, `stream-node-max-bytes 8192`, "8192"},
	{"maxmemory-policy: |\n  allkeys-lru\n", `maxmemory-policy allkeys-lru`, "allkeys-lru"},
	{`save: ""`, `save ""`, ""},
	{`save: '""'`, `save ""`, ""},
	{`save: no`, `save ""`, ""},
	{`save: []`, `save ""`, ""},
	{`save: 900 1`, `save 900 1`, "900 1"},
	{`save: [900 1, 300 10]`, `save 900 1 300 10`, "900 1 300 10"},
	{`save: [900, 1]`, `save 900 1`, "900 1"},
	{"save: |\n  900 1\n  300 10\n", `save 900 1 300 10`, "900 1 300 10"},
	{`notify-keyspace-events: ""`, `notify-keyspace-events ""`, ""},
	{`notify-keyspace-events: '"xE"'`, `notify-keyspace-events xE`, "xE"},
	{`latency-tracking-info-percentiles: [50, 99.9]`, `latency-tracking-info-percentiles 50 99.9`, "50 99.9"},
	{`client-output-buffer-limit: [replica 1Gi 1mb 9, pubsub 0 0 0]`,
		`client-output-buffer-limit replica 1073741824 1mb 9 pubsub 0 0 0`, "normal 0 0 0 slave 1073741824 1048576 9 pubsub 0 0 0"},
	{`ignore-warnings: "a \"b\" # \\ 'é'\t$c"`, `ignore-warnings "a \"b\" # \\ '\xc3\xa9'\x09$c"`, "a \"b\" # \\ 'é'\t$c"},
}

func TestConfigMeansWhatItsAuthorMeant(t *testing.T) {
	for _, renderer := range []Renderer{Valkey, Redis} {
		for _, c := range configAsTyped {
			t.Run(renderer.flavour+"/"+c.typed, func(t *testing.T) {
				t.Parallel()
				p := newStandInPod(t, renderer, "dash")
				p.configure(c.typed)
				config, err := renderConfig(p.spec)
				p.Expect(err).NotTo(HaveOccurred())
				p.Expect(strings.Split(config.File(), "\n")).To(ContainElement(c.line))
				p.start()
				name := firstWord(c.line)
				p.Expect(p.setting(name)).To(Equal(c.reported))

				if renderer.Live(name) && name != "appendonly" {
					running := newStandInPod(t, renderer, "dash")
					running.start()
					running.Expect(running.tune(name, config.Settings[name])).To(Succeed())
					running.Expect(running.setting(name)).To(Equal(c.reported), "set on a running server")
				}
			})
		}
	}
}

func TestUnknownSettingsAndModulesPassThrough(t *testing.T) {
	g := NewWithT(t)
	config, err := renderConfig(engine.Spec{Config: typedConfig(t, `{search.ratio: 0.25, loadmodule: [/a.so x 1, /b.so]}`)})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.File()).To(And(ContainSubstring("\nsearch.ratio 0.25\n"), ContainSubstring("\nloadmodule /a.so x 1\nloadmodule /b.so\n")))
}

func TestBadConfigNamesItsSettingAndNeverItsValue(t *testing.T) {
	for typed, message := range map[string]string{
		`requirepass: hunter2`:                         `[requirepass]: Forbidden: the operator manages users`,
		`PrimaryAuth: hunter2`:                         `[PrimaryAuth]: Forbidden`,
		`user: [app on >hunter2]`:                      `[user]: Forbidden`,
		`tls-key-file-pass: hunter2`:                   `[tls-key-file-pass]: Forbidden`,
		`requirepass hunter2: ""`:                      `[requirepass...]: Invalid value: the name of a setting is one word`,
		`"hz 1\nrequirepass": hunter2`:                 `[hz...]: Invalid value`,
		`slaveof: other 6379`:                          `[slaveof]: Forbidden`,
		`min-slaves-to-write: 1`:                       `[min-slaves-to-write]: Forbidden`,
		`repl-ping-slave-period: 10`:                   `[repl-ping-slave-period]: Forbidden`,
		`slave-announce-ip: 127.0.0.1`:                 `[slave-announce-ip]: Forbidden`,
		`cluster-enabled: yes`:                         `[cluster-enabled]: Forbidden`,
		`port: 7000`:                                   `[port]: Forbidden`,
		`shutdown-on-sigterm: nosave`:                  `[shutdown-on-sigterm]: Forbidden`,
		`hz: "10\nrequirepass hunter2"`:                `[hz]: Invalid value: must be one line`,
		`hz: "1\0"`:                                    `[hz]: Invalid value: must not hold a NUL`,
		`hz:`:                                          `[hz]: Invalid value: has no value`,
		`hz: [10]`:                                     `[hz]: Invalid value: takes one value`,
		`hz: {a: hunter2}`:                             `[hz]: Invalid value: must be text`,
		`hz: 99999999999999999999`:                     `[hz]: Invalid value: is too large`,
		`{hz: 10, HZ: 10}`:                             `[hz]: Invalid value: is the same setting as HZ`,
		`{replica-lazy-flush: y, slave-lazy-flush: n}`: `[slave-lazy-flush]: Invalid value: is the same setting as replica-lazy-flush`,
		`appendonly: 1`:                                `[appendonly]: Invalid value: must be yes or no`,
		`save: 900`:                                    `[save]: Invalid value: must be pairs`,
		`save: yes`:                                    `[save]: Invalid value: must be pairs`,
		`save: "900 1 # hourly"`:                       `[save]: Invalid value: must be pairs`,
		`maxmemory: 75%`:                               `[maxmemory]: Invalid value: must be a size`,
		`maxmemory: -1`:                                `[maxmemory]: Invalid value: must be a size`,
		`maxmemory: 0.5`:                               `[maxmemory]: Invalid value: must be a size`,
		`maxmemory: 9999999999999gb`:                   `[maxmemory]: Invalid value: must be a size`,
		`maxmemory: 512`:                               `[maxmemory]: Invalid value: is less than an empty server uses`,
		`maxmemory: 1gb`:                               `[maxmemory]: Invalid value: must be below the memory limit of 1Gi`,
		`maxclients: 2`:                                `[maxclients]: Invalid value: must be a whole number, at least 16`,
		`loadmodule: /a.so "two words"`:                `[loadmodule]: Invalid value: must be a path and arguments`,
	} {
		t.Run(typed, func(t *testing.T) {
			_, err := renderConfig(specWithLimit(t, "1Gi", typed))
			NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("spec.config"+message), Not(ContainSubstring("hunter2")))))
		})
	}
}

func TestEphemeralStorageRefusesPersistence(t *testing.T) {
	g := NewWithT(t)
	render := func(typed string) error {
		_, err := renderConfig(engine.Spec{Ephemeral: true, Config: typedConfig(t, typed)})
		return err
	}
	g.Expect(render(`appendonly: yes`)).To(MatchError(HavePrefix("spec.config[appendonly]: Invalid value: needs a volume")))
	g.Expect(render(`save: 60 1`)).To(MatchError(HavePrefix("spec.config[save]: Invalid value: needs a volume")))
	g.Expect(render(`{appendonly: no, save: ""}`)).To(Succeed())
}

func TestMemorySettingsFollowTheLimit(t *testing.T) {
	for _, c := range []struct{ limit, config, maxmemory, backlog string }{
		{"0", "", "0", "32mb"},
		{"4Mi", "", "2mb", "128kb"},
		{"128Mi", "", "85mb", "4mb"},
		{"1Gi", "", "682mb", "32mb"},
		{"96Gi", "", "64gb", "256mb"},
		{"1Gi", "maxmemory: 16mb", "16mb", "1mb"},
		{"1Gi", "repl-backlog-size: 100Mi", "682mb", "100mb"},
	} {
		g := NewWithT(t)
		config, err := renderConfig(specWithLimit(t, c.limit, c.config))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(config.Settings).To(And(
			HaveKeyWithValue("maxmemory", []string{c.maxmemory}), HaveKeyWithValue("repl-backlog-size", []string{c.backlog})), "%v", c)
	}
}

func TestServersTakeEveryLiveSettingAndKnowEveryCanonicalName(t *testing.T) {
	for _, renderer := range []Renderer{Valkey, Redis} {
		p := newStandInPod(t, renderer, "dash")
		p.start()
		all := p.must("CONFIG", "GET", "*").([]any)
		p.Expect(len(all)).To(BeNumerically(">", 300))
		for i := 0; i < len(all); i += 2 {
			name, value := all[i].(string), all[i+1]
			p.Expect(p.setting(renderer.Canonical(name))).To(Equal(value), name)
			if renderer.Live(name) && owned(canonical(name)) == "" {
				p.Expect(p.do("CONFIG", "SET", name, value).Err()).To(Succeed(), name)
			}
		}
		p.Expect(renderer.Live("MaxMemory")).To(BeTrue())
		p.Expect(renderer.Live("Databases")).To(BeFalse())
	}
}

func FuzzQuoteMakesOneArgument(f *testing.F) {
	for _, seed := range []string{"", "plain", "two words", "\"\nport 1\n", `\`, `\x41`, "'#", "\xff\r\t\x7f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		quoted := quote(text)
		g.Expect(unquote(quoted + " " + quoted)).To(Equal(text + " " + text))
		g.Expect(quoted).To(MatchRegexp(`^[ -~]+$`))
		if quoted == text {
			g.Expect(strings.ContainsAny(text, ` "'\#`)).To(BeFalse())
			return
		}
		// Go reads these three escapes as the servers do.
		g.Expect(quoted).To(MatchRegexp(`^"([^"\\]|\\["\\]|\\x[0-9a-f]{2})*"$`))
		g.Expect(strconv.Unquote(quoted)).To(Equal(text))
	})
}

func FuzzAValueNeverBecomesAnotherDirective(f *testing.F) {
	for _, name := range []string{"hz", "save", "loadmodule", "maxmemory", "client-output-buffer-limit", "a\nport"} {
		for _, value := range []string{`"1\nport 1"`, `["a\rb",1.5,true]`, `1e999999999`, `null`, `"010.5Gi"`, `[]`} {
			f.Add(name, []byte(value))
		}
	}
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		g := NewWithT(t)
		config, err := renderConfig(engine.Spec{Config: map[string]apiextensionsv1.JSON{name: {Raw: json.RawMessage(value)}}})
		if err != nil {
			g.Expect(err.Error()).To(HavePrefix("spec.config["))
			return
		}
		config.StampLine = ""
		for line := range strings.Lines(config.File()) {
			directive := firstWord(line)
			if lines := defaults(false, 0)[directive]; owned(directive) != "" {
				g.Expect(line).To(Equal(fmt.Sprintln(directive, strings.Join(lines, ""))))
			} else if lines == nil {
				g.Expect(line).To(HavePrefix(canonical(name) + " "))
			}
			g.Expect(line).To(MatchRegexp(`^[ -~]+\n$`))
		}
	})
}
