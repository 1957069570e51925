package bundle_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	"github.com/operator-framework/api/pkg/lib/version"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// document is an olm.bundle or an olm.channel.
type document struct {
	Schema  string
	Name    string
	Entries []entry
}

type entry struct{ Name, Replaces, SkipRange string }

func decode(g Gomega, data []byte) (documents []document) {
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		var d document
		err := decoder.Decode(&d)
		if errors.Is(err, io.EOF) {
			return documents
		}
		g.Expect(err).NotTo(HaveOccurred())
		documents = append(documents, d)
	}
}

// expectWaysToTheHead checks both channels against the released versions, which are keyed by bundle name.
func expectWaysToTheHead(g Gomega, documents []document, released map[string]version.OperatorVersion) {
	for channel, takesPreReleases := range map[string]bool{"candidate": true, "stable": false} {
		var newestFirst []string
		for name, v := range released {
			if takesPreReleases || len(v.Pre) == 0 {
				newestFirst = append(newestFirst, name)
			}
		}
		g.Expect(newestFirst).NotTo(BeEmpty())
		slices.SortFunc(newestFirst, func(a, b string) int { return released[b].Compare(released[a].Version) })

		entries := map[string]entry{}
		for _, d := range documents {
			if d.Schema == "olm.channel" && d.Name == channel {
				for _, e := range d.Entries {
					entries[e.Name] = e
				}
			}
		}
		g.Expect(entries).To(HaveLen(len(newestFirst)), "the entries of %s", channel)

		head := entries[newestFirst[0]]
		var chain []string
		for name := head.Name; name != "" && len(chain) <= len(entries); name = entries[name].Replaces {
			chain = append(chain, name)
		}
		g.Expect(chain).To(Equal(newestFirst), "the chain of replaces in %s", channel)

		// Pre-releases count in stable too, for whoever changes channel.
		skips, err := semver.ParseRange(head.SkipRange)
		g.Expect(err).NotTo(HaveOccurred())
		for name, v := range released {
			g.Expect(skips(v.Version)).To(Equal(v.LT(released[head.Name].Version)), "whether %s skips to %s", name, head.Name)
		}
	}
}

func TestEveryReleaseHasAWayToTheHeadOfItsChannel(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob(root + "/catalog/holdfast/*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var documents []document
	for _, file := range files {
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		documents = append(documents, decode(g, data)...)
	}

	released := map[string]version.OperatorVersion{}
	for _, d := range documents {
		if d.Schema == "olm.bundle" {
			released[d.Name] = versionOf(g, d.Name)
		}
	}

	csv := committedBundle(g).CSV
	g.Expect(released).To(HaveKeyWithValue(csv.Name, csv.Spec.Version))
	expectWaysToTheHead(g, documents, released)
}

func TestChannelsOrderReleasesBySemanticVersion(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	g.Expect(os.CopyFS(dir+"/bundle", os.DirFS(root+"/bundle"))).To(Succeed())
	g.Expect(os.MkdirAll(dir+"/catalog/holdfast", 0o755)).To(Succeed())
	released := map[string]version.OperatorVersion{}
	for _, v := range []string{"v0.9.0", "v0.10.0-beta.1", "v0.10.0-rc.2", "v0.10.0-rc.10", "v0.10.0", "v0.10.1", "v1.0.0-rc.1"} {
		g.Expect(os.WriteFile(dir+"/catalog/holdfast/"+v+".yaml", nil, 0o644)).To(Succeed())
		released["holdfast."+v] = versionOf(g, "holdfast."+v)
	}

	channels, err := runTool(g, dir, "channels")

	g.Expect(err).NotTo(HaveOccurred(), channels)
	expectWaysToTheHead(g, decode(g, []byte(channels)), released)
}

func TestReleaseRefusesWhatCouldNotBePublished(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	setUp := exec.Command("sh", "-ec", `
		git init --quiet
		git -c user.name=test -c user.email= -c commit.gpgSign=false commit --quiet --allow-empty --message test
		git tag --no-sign v0.10.0
		mkdir config && echo 'VERSION := 0.10.0' >config/release.mk`)
	setUp.Dir = dir
	g.Expect(setUp.CombinedOutput()).To(BeEmpty())

	for _, c := range []struct{ version, registry, says string }{
		{"v1.0.0", "localhost:5000", "VERSION must look like"},
		{"1.0", "localhost:5000", "VERSION must look like"},
		{"1.0.0+build", "localhost:5000", "VERSION must look like"},
		{"1.0.0", "https://localhost", "REGISTRY must be"},
		{"0.10.0", "localhost:5000", "released already"},
		{"0.9.0", "localhost:5000", "older than 0.10.0"},
		{"0.10.0-rc.1", "localhost:5000", "older than 0.10.0"},
		{"1.0.0", "localhost:5000", "your changes first"},
	} {
		output, err := runTool(g, dir, "release", c.version, c.registry)
		g.Expect(err).To(HaveOccurred(), c.version)
		g.Expect(output).To(ContainSubstring(c.says), c.version)
	}
}

func versionOf(g Gomega, bundleName string) version.OperatorVersion {
	v, err := semver.Parse(strings.TrimPrefix(bundleName, "holdfast.v"))
	g.Expect(err).NotTo(HaveOccurred())
	return version.OperatorVersion{Version: v}
}

func runTool(g Gomega, dir, name string, args ...string) (string, error) {
	tool, err := filepath.Abs(root + "/tools/" + name)
	g.Expect(err).NotTo(HaveOccurred())
	// Reading it tells go test that a cached result depends on it.
	g.Expect(os.ReadFile(tool)).NotTo(BeEmpty())
	cmd := exec.Command(tool, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	return string(output), err
}
