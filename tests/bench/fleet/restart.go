package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// upgraded is the environment of an operator of another version, which would give every pod one more variable.
var upgraded = []string{"OPERATOR_CONDITION_NAME=holdfast.v99.0.0", "POD_DEFAULTS=spec: {containers: [{name: db, env: [{name: NEW, value: added}]}]}"}

func (b *bench) restart() {
	b.requests()
	o := b.startOperator()
	defer o.stop()
	o.profile("restart", 2)
	f := o.settle(*size)
	made := o.account("restart")

	const what = "the operator with no clusters"
	row("Restart: writes", "%.0f", made.writes(), 0, what)
	row("Restart: CPU, until it has looked at every cluster", "%.2f s", f.cpu, b.empty.cpu, what)
	row("Restart: peak RSS", "%.0f MiB", f.peak, b.empty.peak, what)
	row("Restart: RSS without the program's own file", "%.0f MiB", f.anonymous, b.empty.anonymous, what)
	row("Restart: live heap", "%.1f MiB", f.heap, b.empty.heap, what)
}

func (b *bench) upgrade() {
	start, before := time.Now(), b.cpu()
	o := b.startOperator(upgraded...)
	o.profile("upgrade", 2)
	b.awaitClusters(*size, "report held changes", func(c *v1alpha1.StatefulCluster) bool { return c.Status.Held != nil })
	took, used := time.Since(start), b.cpu()-before
	made := o.account("upgrade")
	o.stop()

	start, before = time.Now(), b.cpu()
	each(*size, func(i int) error {
		patch := []byte(`{"status": {"held": {"operatorUpgrades": 0}}}`)
		return b.bare.Status().Patch(b.ctx, newCluster(nameOf(i), 0), client.RawPatch(client.Merge.Type(), patch))
	})
	const what = "a bare client that patches each status"
	row("Upgrade: until every held change is reported", "%.1f s", took.Seconds(), time.Since(start).Seconds(), what)
	row("Upgrade: the API server's CPU", "%.1f s", used, b.cpu()-before, what)
	row("Upgrade: writes for each cluster, with events", "%.1f", made.writes()/float64(*size), b.requests().writes()/float64(*size), what)
}

// strangers restarts the operator before and after five pods and five Secrets of somebody else's are added for each cluster.
func (b *bench) strangers() {
	measure := func() footprint {
		o := b.startOperator(upgraded...)
		defer o.stop()
		return o.settle(*size)
	}
	without := measure()
	Expect(b.api.Create(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "others"}})).To(Succeed())
	each(5**size, func(i int) error {
		its := metav1.ObjectMeta{Namespace: "others", Name: fmt.Sprint("web-", i), Labels: map[string]string{"app": "web"}}
		return errors.Join(
			b.api.Create(b.ctx, &corev1.Pod{ObjectMeta: *its.DeepCopy(), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "nginx"}}}}),
			b.api.Create(b.ctx, &corev1.Secret{ObjectMeta: its, StringData: map[string]string{"token": rand.Text()}}))
	})
	with, work := measure(), fmt.Sprintf("Beside %d pods and Secrets of others: ", 10**size)
	row(work+"peak RSS", "%.0f MiB", with.peak, without.peak, "the same without them")
	row(work+"live heap", "%.1f MiB", with.heap, without.heap, "the same without them")
}
