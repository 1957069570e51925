package revision_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

func TestAStoredEntryOfFormatOneOpensWholeAndKeepsItsID(t *testing.T) {
	g := NewWithT(t)
	stored, err := os.ReadFile("testdata/entry-format-1.json")
	g.Expect(err).NotTo(HaveOccurred())

	entry := revision.Decode(5, stored)

	g.Expect(entry.Foreign).To(BeFalse())
	g.Expect(entry.Encode()).To(MatchJSON(stored))
	g.Expect(revision.New(entry.Revision.Content, entry.Revision.Restarts, v1alpha1.StatefulClusterSpec{}).ID).To(Equal(entry.Revision.ID))
}

func TestAnEntryOfANewerOperatorIsReadAsFarAsItCanBeAndDecidesNothing(t *testing.T) {
	for old, newer := range map[string]string{
		`"format":1`:        `"format":2`,
		`"engine":"Valkey"`: `"engine":"Valkey","fromTheFuture":3`,
		`"name":"db"`:       `"name":"db","fieldOfANewerKubernetes":true`,
	} {
		c := running(t)
		head := c.Log.Head()
		c.Log[len(c.Log)-1] = revision.Decode(head.Sequence, bytes.ReplaceAll(head.Encode(), []byte(old), []byte(newer)))
		c.edit(`image: "valkey:10"`)

		c.Expect(c.Log.Head()).To(And(HaveField("Foreign", true), HaveField("Sequence", head.Sequence)))
		c.Expect(c.target().Content.Port).To(Equal(head.Revision.Content.Port))
	}
}

func TestALogKeepsTenEntriesTheCompletedOneAndAnyThatAPodNames(t *testing.T) {
	c := running(t)
	for i := range 14 {
		c.edit(fmt.Sprintf(`image: "valkey:%d"`, 10+i))
	}
	c.Expect(c.Log).To(HaveLen(16))

	c.Expect(c.Log.Surplus([]revision.ID{c.Log[3].Revision.ID})).To(HaveExactElements(c.Log[0], c.Log[2], c.Log[4], c.Log[5]))
}

func withEnv(env ...corev1.EnvVar) engine.Content {
	return engine.Content{Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Env: env}}}}}
}

func TestADescriptionNamesItemsAndHidesWhatLooksLikeACredential(t *testing.T) {
	changes := revision.Describe(
		withEnv(corev1.EnvVar{Name: "TZ", Value: "UTC"}, corev1.EnvVar{Name: "API_TOKEN", Value: "hunter1"}),
		withEnv(corev1.EnvVar{Name: "TZ", Value: "CET"}, corev1.EnvVar{Name: "API_TOKEN", Value: "hunter2"}, corev1.EnvVar{Name: "URL", Value: "https://me:hunter3@logs"}))

	NewWithT(t).Expect(changes).To(HaveExactElements(
		"pod.spec.containers[db].env[TZ].value: UTC -> CET",
		"pod.spec.containers[db].env[API_TOKEN].value: changed",
		"pod.spec.containers[db].env[URL]: (none) -> (hidden)"))
}

func TestADescriptionFitsInStatus(t *testing.T) {
	var env []corev1.EnvVar
	for i := range 100 {
		env = append(env, corev1.EnvVar{Name: fmt.Sprint(i, strings.Repeat("é", 2000)), Value: strings.Repeat("x", 2000)})
	}
	g, changes := NewWithT(t), revision.Describe(withEnv(), withEnv(env...))

	g.Expect(changes).To(And(HaveLen(64), ContainElement("and 37 more"), HaveEach(MatchRegexp(`^.{1,1000}$`))))
}

func FuzzUnpackRefusesWhatItCannotRead(f *testing.F) {
	f.Add(new(revision.New(withEnv(), 1, v1alpha1.StatefulClusterSpec{})).Pack())
	f.Add("H4sI")
	f.Fuzz(func(t *testing.T, packed string) {
		if unpacked, err := revision.Unpack(packed); err == nil {
			NewWithT(t).Expect(revision.Unpack(unpacked.Pack())).To(HaveField("ID", unpacked.ID))
		}
	})
}
