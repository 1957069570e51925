package engines_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/cmd/internal/engines"
	"holdfast.dev/holdfast/internal/render"
)

func TestEverySampleRenders(t *testing.T) {
	g := NewWithT(t)
	files, _ := filepath.Glob("../../../config/samples/*.yaml") // the pattern is valid
	g.Expect(files).NotTo(BeEmpty())

	for _, file := range files {
		if filepath.Base(file) == "kustomization.yaml" {
			continue
		}
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		var sample metav1.TypeMeta
		g.Expect(yaml.Unmarshal(data, &sample)).To(Succeed(), file)
		if sample.Kind == "StatefulTask" {
			g.Expect(yaml.UnmarshalStrict(data, &v1alpha1.StatefulTask{})).To(Succeed(), file)
			continue
		}
		var cluster v1alpha1.StatefulCluster
		g.Expect(yaml.UnmarshalStrict(data, &cluster)).To(Succeed(), file)
		g.Expect(engines.All).To(HaveKey(cluster.Spec.Engine), file)
		_, err = render.Environment{}.Render(engines.All[cluster.Spec.Engine].Renderer, cluster.Name, cluster.Spec)
		g.Expect(err).NotTo(HaveOccurred(), file)
	}
}
