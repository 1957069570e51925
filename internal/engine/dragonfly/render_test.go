package dragonfly_test

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/dragonfly"
)

func specOf(t *testing.T, text string) (spec engine.Spec) {
	t.Helper()
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(text), &spec)).To(Succeed())
	return spec
}

func mustRender(t *testing.T, spec engine.Spec) engine.Content {
	t.Helper()
	content, err := dragonfly.Renderer{}.Render("db", spec)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return content
}

func TestFlagsMeanWhatTheirAuthorsMeant(t *testing.T) {
	for spec, lines := range map[string]string{
		`{}`:                                   "proactor_threads=1;dbfilename=dump;snapshot_cron=*/5 * * * *;version_check=false",
		`ephemeral: true`:                      "dbfilename=",
		`resources: {limits: {memory: 320Mi}}`: "maxmemory=256mb;proactor_threads=1",
		`resources: {requests: {cpu: 3}}`:      "proactor_threads=3",
		`resources: {limits: {cpu: 1500m, memory: 5Gi}, requests: {cpu: 1}}`: "maxmemory=4gb;proactor_threads=2",
		`resources: {limits: {cpu: 8, memory: 1Gi}}`:                         "maxmemory=819mb;proactor_threads=3",
		`{resources: {limits: {cpu: 8}}, config: {maxmemory: 512Mi}}`:        "maxmemory=512mb;proactor_threads=2",
		`{resources: {limits: {cpu: 8}}, config: {proactor-threads: 2}}`:     "proactor_threads=2",
		`config: {maxmemory: 2G}`:                                            "maxmemory=2gb",
		`config: {--Cache-Mode: yes, lua_auto_async: "No"}`:                  "cache_mode=true;lua_auto_async=false",
		`config: {snapshot_cron: "'0  3 * * *'"}`:                            "snapshot_cron=0 3 * * *",
		`config: {snapshot_cron: off}`:                                       "snapshot_cron=",
		`config: {lua_undeclared_keys_shas: [a, b]}`:                         "lua_undeclared_keys_shas=a,b",
		`config: {pipeline_buffer_limit: 1Mi, maxsearchresults: 1e3}`:        "pipeline_buffer_limit=1048576;MAXSEARCHRESULTS=1000",
	} {
		t.Run(spec, func(t *testing.T) {
			file := mustRender(t, specOf(t, spec)).Config.File()
			NewWithT(t).Expect(strings.Split(file, "\n")).To(ContainElements(strings.Split(lines, ";")))
		})
	}
}

func TestBadInputIsRefusedWithItsField(t *testing.T) {
	for spec, message := range map[string]string{
		`resources: {limits: {memory: 256Mi}}`:                                "spec.resources.limits.memory: .*at least 320Mi",
		`{resources: {limits: {memory: 1Gi}}, config: {maxmemory: 1Gi}}`:      `spec.config\[maxmemory\].*below the memory limit`,
		`{resources: {limits: {memory: 1Gi}}, config: {proactor_threads: 4}}`: `spec.config\[proactor_threads\].*from 1 to 3`,
		`{ephemeral: true, config: {snapshot_cron: "* * * * *"}}`:             `spec.config\[snapshot_cron\].*needs a volume`,
		`config: {maxmemory: 0}`:                                              `spec.config\[maxmemory\].*at least 256mb`,
		`config: {maxclients: 2}`:                                             `spec.config\[maxclients\].*at least 64`,
		`config: {snapshot_cron: "0 0 3 * * *"}`:                              `spec.config\[snapshot_cron\].*five fields`,
		`config: {timeout: "1\n--admin_nopass=secret"}`:                       `spec.config\[timeout\].*one line`,
		`config: {timeout: {a: secret}}`:                                      `spec.config\[timeout\].*not a map`,
		`config: {--requirepass=secret: true}`:                                `spec.config\[--requirepass...\].*one word`,
		`config: {Requirepass: secret}`:                                       `spec.config\[Requirepass\].*see spec.auth`,
		`config: {admin-nopass: true}`:                                        `spec.config\[admin-nopass\]: Forbidden`,
		`config: {memcached_port: 11211}`:                                     `spec.config\[memcached_port\].*stale data`,
		`config: {maxmemory-policy: allkeys-lru}`:                             `spec.config\[maxmemory-policy\].*cache_mode`,
		`config: {cache-mode: true, cache_mode: true}`:                        `spec.config\[cache_mode\].*same flag as spec.config\[cache-mode\]`,
		`secrets: {users: mine}`:                                              `spec.auth.usersSecretName: Forbidden`,
	} {
		t.Run(spec, func(t *testing.T) {
			_, err := dragonfly.Renderer{}.Render("db", specOf(t, spec))
			NewWithT(t).Expect(err).To(MatchError(And(MatchRegexp(message), Not(ContainSubstring("secret")))))
		})
	}
}

func TestMoreMemoryIsALiveChangeUnlessItBringsMoreThreads(t *testing.T) {
	g, renderer := NewWithT(t), dragonfly.Renderer{}
	config := func(limits string) engine.Config {
		return mustRender(t, specOf(t, "resources: {limits: "+limits+"}")).Config
	}
	small, large := config("{cpu: 2, memory: 640Mi}"), config("{cpu: 2, memory: 5Gi}")

	g.Expect(large.Since(small)).To(And(HaveLen(1), HaveKey(Satisfy(renderer.Live))))
	g.Expect(small.Since(config("{cpu: 2, memory: 320Mi}"))).To(HaveKey(Not(Satisfy(renderer.Live))))
	g.Expect(renderer.Capacity(large)).To(BeEquivalentTo(4 << 30))
	g.Expect(renderer.Capacity(config("{}"))).To(BeEquivalentTo(engine.Unlimited))
	g.Expect(renderer.Resettable("maxmemory")).To(BeFalse(), "a running server would take 0 at its word")
}

func FuzzASettingIsOneLineOfTheFlagFile(f *testing.F) {
	f.Add("timeout", "1\r--port=1")
	f.Add("a\nport", "1")
	f.Add("Snapshot-Cron", "TZ=x")
	f.Add("maxmemory", "1.5G")
	f.Fuzz(func(t *testing.T, name, value string) {
		raw, _ := json.Marshal(value)
		content, err := dragonfly.Renderer{}.Render("db", engine.Spec{Config: map[string]apiextensionsv1.JSON{name: {Raw: raw}}})
		if err == nil {
			NewWithT(t).Expect(strings.Count(content.Config.File(), "\n")).To(Equal(len(content.Config.Settings) + 1))
		}
	})
}
