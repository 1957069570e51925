package cassandra

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
)

// standIns take the place of the DNS and of the server, which prints what it was given.
const standIns = `
getent() { for name in "${@:2}"; do case $name in orders-members) printf '127.0.0.%s STREAM\n' 1 2 3 ;; far) echo 127.0.0.9 ;; esac; done; }
exec() { cat /run/holdfast/cassandra.yaml; echo "$JVM_EXTRA_OPTS password=$HOLDFAST_OPERATOR_PASSWORD."; }
`

// start runs the start script at 127.0.0.2, among those files, with a folder for its root.
func start(t *testing.T, files map[string]string) (root string, output *gbytes.Buffer) {
	t.Helper()
	g, root := NewWithT(t), t.TempDir()
	content, err := rendered(g, "cassandra: {additionalSeeds: [far]}")
	g.Expect(err).NotTo(HaveOccurred())
	files["/etc/holdfast/config"] = content.Config.File()
	for path, text := range files {
		if !filepath.IsAbs(path) {
			path = "/var/lib/cassandra/holdfast/" + path
		}
		g.Expect(os.MkdirAll(filepath.Dir(root+path), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(root+path, []byte(text+"\n"), 0o600)).To(Succeed())
	}
	script := strings.NewReplacer("/var/", root+"/var/", "/run/", root+"/run/", "/etc/", root+"/etc/").Replace(standIns + content.Pod.Spec.Containers[0].Command[2])
	pod := exec.CommandContext(t.Context(), "bash", "-c", script)
	output = gbytes.NewBuffer()
	pod.Env, pod.Stdout, pod.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOLDFAST_POD_IP=127.0.0.2", "HOLDFAST_OPERATOR_PASSWORD=secret"}, output, output
	pod.Cancel = func() error { return pod.Process.Signal(syscall.SIGTERM) }
	g.Expect(pod.Start()).To(Succeed())
	t.Cleanup(func() { _ = pod.Wait() })
	return root, output
}

const patience = "1m"

func TestOnlyAMemberWithItsDataIsItsOwnSeed(t *testing.T) {
	type files = map[string]string
	const others = "127.0.0.1,127.0.0.3,127.0.0.9"
	for name, c := range map[string]struct {
		volume files
		seeds  string
	}{
		"joined":                {files{"order": "join", "joined": "yes"}, "127.0.0.1,127.0.0.2,127.0.0.3,127.0.0.9"},
		"founding":              {files{"order": "found", "sealed": "yes"}, "127.0.0.2"},
		"joining":               {files{"order": "join"}, others},
		"replacing":             {files{"order": "replace 127.0.0.7:7000"}, others},
		"first of a datacenter": {files{"order": "extend"}, "127.0.0.9"},
		"restarted as it left":  {files{"order": "found", "sealed": "yes", "joined": "yes", "leaving": "yes"}, others},
	} {
		_, output := start(t, c.volume)
		NewWithT(t).Eventually(output, patience).Should(gbytes.Say(`(?s)seeds: "`+c.seeds+`".*superuser_setup_delay_ms=\d{13} password=\.`), name)
	}
}

func TestNoServerStartsWithoutAPlace(t *testing.T) {
	joined := func(path, text string) map[string]string {
		return map[string]string{"order": "join", "joined": "yes", path: text}
	}
	for why, files := range map[string]map[string]string{
		"The volume is empty": {},
		"has left the ring":   joined("departed", "yes"),
		"for another node":    joined("/var/log/cassandra/system.log", "A node with address /127.0.0.2:7000 already exists, cancelling join."),
	} {
		g := NewWithT(t)
		root, output := start(t, files)
		g.Eventually(output, patience).Should(gbytes.Say(why))
		g.Consistently(root + "/run/holdfast/cassandra.yaml").ShouldNot(BeAnExistingFile())
	}
}
