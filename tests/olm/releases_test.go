//go:build e2e

package olm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// releases cuts and publishes releases in a copy of the work tree. Their tags are new, so that nodes pull them
// and nothing in the registry is overwritten.
type releases struct {
	dir, registry, arches string
	id                    string
	count                 int
}

func newReleases(t *testing.T, registry string, arches []string) *releases {
	r := &releases{dir: t.TempDir(), registry: registry, arches: strings.Join(arches, " "), id: fmt.Sprint("e2e.", time.Now().Unix())}
	t.Setenv("MAKEFLAGS", "")
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		t.Setenv("GIT_"+role+"_NAME", "e2e-olm")
		t.Setenv("GIT_"+role+"_EMAIL", "e2e-olm@localhost")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	run(".", "bash", "-euo", "pipefail", "-c", `
		git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$0"
		git init --quiet "$0" && mkdir "$0/bin"
		for tool in controller-gen kustomize operator-sdk opm; do make "bin/$tool" && ln -s "$PWD/bin/$tool" "$0/bin/"; done`, r.dir)
	return r
}

func (r *releases) catalog() string { return r.registry + "/holdfast-catalog:" + r.id }

// publish releases the next version in the channel candidate, and returns that version.
func (r *releases) publish() string {
	r.count++
	version := fmt.Sprintf("99.0.0-%s.%d", r.id, r.count)
	run(r.dir, "git", "add", "--all")
	run(r.dir, "git", "commit", "--quiet", "--message", "Prepare "+version)
	run(r.dir, "make", "release", "VERSION="+version, "REGISTRY="+r.registry)
	run(r.dir, "make", "push", "CATALOG_TAG="+r.id, "ARCHES="+r.arches)
	return version
}

// renderDifferently stands in for a change to the renderer: later releases carry these POD_DEFAULTS.
func (r *releases) renderDifferently(defaults string) {
	patch := fmt.Sprintf(`- {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: POD_DEFAULTS, value: %q}}`, defaults)
	kustomize, err := filepath.Abs("bin/kustomize")
	Expect(err).NotTo(HaveOccurred())
	run(filepath.Join(r.dir, "config/manager"), kustomize, "edit", "add", "patch", "--kind", "Deployment", "--patch", patch)
}
