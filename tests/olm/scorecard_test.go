//go:build e2e

package olm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

func TestScorecard(t *testing.T) {
	ns := newNamespace(t, connect(t), "scorecard")
	bundle := harness.ReadBundle(ns.LoadImages())
	ns.Install(bundle, harness.OwnNamespace)

	// The lab can pull nothing, so it gets the SDK's own test program in an image made here.
	builtIn := labImage(t, "bin/sdk-scorecard-test", "usr/local/bin/scorecard-test")
	custom := labImage(t, "bin/scorecard-test", "scorecard-test")
	config, err := os.ReadFile("bundle/tests/scorecard/config.yaml")
	Expect(err).NotTo(HaveOccurred())
	config = regexp.MustCompile(`\S+/scorecard-test:\S+`).ReplaceAll(config, []byte(builtIn))
	config = regexp.MustCompile(`\S+/holdfast-scorecard:\S+`).ReplaceAll(config, []byte(custom))
	configFile := filepath.Join(t.TempDir(), "config.yaml")
	Expect(os.WriteFile(configFile, config, 0o644)).To(Succeed())

	// Any of the lab's images has tar.
	results := scorecard(ns, "bundle", "--config", configFile, "--untar-image", custom)

	Expect(strings.Count(results, "State: pass")).To(Equal(8), "six built-in results, and two of our own")
	expectExamplesToRun(ns, bundle)
}

func expectExamplesToRun(ns *harness.Namespace, bundle harness.Bundle) {
	var examples []v1alpha1.StatefulCluster
	Expect(json.Unmarshal([]byte(bundle.CSV.Annotations["alm-examples"]), &examples)).To(Succeed())
	var clusters []*harness.Cluster
	for _, example := range examples {
		if example.Kind != "StatefulCluster" {
			continue
		}
		spec, err := json.Marshal(example.Spec)
		Expect(err).NotTo(HaveOccurred())
		clusters = append(clusters, ns.NewCluster(example.Name, string(spec)))
	}
	for _, cluster := range clusters {
		cluster.AwaitReady().AwaitWritable()
		step("The example %s runs", cluster.Name)
	}
}

// labImage gives the lab an image with a program at path. The name is new, since nodes keep what they have pulled.
func labImage(t *testing.T, program, path string) string {
	root, name := t.TempDir(), "lab.local/scorecard:"+rand.String(8)
	run(".", "tests/lab/lab", "rootfs", root)
	run(".", "cp", program, filepath.Join(root, path))
	run(".", "env", `IMAGE_CONFIG={"User": "65532"}`, "tests/lab/lab", "image", name, root)
	return name
}
