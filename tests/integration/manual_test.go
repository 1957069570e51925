package integration

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// yamlInPage matches a block of YAML, or a manifest that a command reads from the shell.
var yamlInPage = regexp.MustCompile("(?s)```yaml\n(.*?)```|-f - <<'?[A-Z]+'?\n(.*?)\n *[A-Z]+\n")

// manifestsIn returns the objects in a file of YAML or a page. A fragment, which has no kind, only has to be YAML.
func manifestsIn(g Gomega, file string) (objects []*unstructured.Unstructured) {
	data, err := os.ReadFile(file)
	g.Expect(err).NotTo(HaveOccurred())
	text := string(data)
	if filepath.Ext(file) == ".md" {
		text = ""
		for _, block := range yamlInPage.FindAllStringSubmatch(string(data), -1) {
			text += "\n---\n" + block[1] + block[2]
		}
	}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if g.Expect(err).NotTo(HaveOccurred(), file); object.GetKind() != "" {
			objects = append(objects, object)
		}
	}
}

func TestEveryManifestInTheManualAndTheSamplesIsAccepted(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	var clusters, files []string
	for _, pattern := range []string{"README.md", "docs/*.md", "config/samples/*.yaml"} {
		matches, _ := filepath.Glob(filepath.Join("..", "..", pattern)) // the patterns are valid
		files = append(files, matches...)
	}
	sh := ns.shell()

	for _, file := range files {
		for _, object := range manifestsIn(ns, file) {
			object.SetNamespace(ns.name)
			err := api.Create(ns.ctx, object.DeepCopy(), client.DryRunAll, client.FieldValidation("Strict"))
			// The CRDs of OLM and cert-manager are not installed here.
			if group := object.GroupVersionKind().Group; meta.IsNoMatchError(err) && strings.Contains(group, ".") && group != v1alpha1.GroupVersion.Group {
				continue
			}
			ns.Expect(err).NotTo(HaveOccurred(), "%s %s in %s", object.GetKind(), object.GetName(), file)
			if object.GroupVersionKind() == v1alpha1.StatefulClusterKind {
				// Pages use the same names, so each is renamed after its file.
				object.SetName(strings.ToLower(strings.ReplaceAll(filepath.Base(file), ".", "-")) + "-" + strconv.Itoa(len(clusters)))
				manifest, err := object.MarshalJSON()
				ns.Expect(err).NotTo(HaveOccurred())
				clusters = append(clusters, string(manifest))
			}
		}
	}

	// The plugin renders a new cluster with the operator's own code, and has all the engines.
	ran := sh.start("holdfast plan -o json -f -", strings.Join(clusters, ""))()
	ns.Expect(items[prediction](sh, ran)).To(And(HaveLen(len(clusters)), HaveEach(HaveField("Effect", "Create"))))
}
