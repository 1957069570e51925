package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
)

var now = time.Date(2030, 3, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

// screen is a plugin whose output, of both streams, can be read.
type screen struct {
	*plugin
	*strings.Builder
}

func newScreen() screen {
	shown := &strings.Builder{}
	return screen{&plugin{console: console{out: printer{to: shown}, err: printer{to: shown}}}, shown}
}

func (s screen) shown() string { return "\n" + s.String() }

// midRollout has changed one replica, and waits out its soak.
func midRollout() target {
	return (&kube{}).target(&v1alpha1.StatefulCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cache", Generation: 2, CreationTimestamp: ago(72 * time.Hour)},
		Spec:       v1alpha1.StatefulClusterSpec{Engine: v1alpha1.Valkey, Image: "valkey:9.1", Rollout: v1alpha1.Rollout{Soak: "5m"}},
		Status: v1alpha1.StatefulClusterStatus{
			ObservedGeneration: 2, Revision: "bbb", HealthyMembers: 2, Operator: v1alpha1.Operator{Version: "1.2.0"},
			Held:         &v1alpha1.Held{Revision: "ccc", Since: ago(5 * time.Hour), IntroducedBy: "1.2.0"},
			Canary:       &v1alpha1.Canary{Revision: "bbb", HealthySince: new(ago(2 * time.Minute))},
			WaitingUntil: new(ago(-3 * time.Minute)),
			Members: []v1alpha1.Member{
				{Name: "cache-0", Role: v1alpha1.Primary, Revision: "aaa", Ready: true, WaitingFor: "Soak"},
				{Name: "cache-1", Role: v1alpha1.Replica, Revision: "bbb", Ready: true},
			},
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "RollingOut", Message: "cache-1 soaks"}},
		},
	})
}

func TestOneClusterShowsWhatWaitsAndUntilWhen(t *testing.T) {
	s := newScreen()
	printCluster(s.out, midRollout(), now)
	NewWithT(t).Expect(s.shown()).To(Equal(`
Cluster:       shop/cache
Engine:        Valkey, from valkey:9.1
Status:        RollingOut: cache-1 soaks
Waits until:   Fri 1 Mar 12:03:00 UTC, in 3m
Canary:        bbb has been healthy for 2m of 5m
Revision:      bbb
Held:          ccc, for 5h; to see it: kubectl holdfast diff cache -n shop
Operator:      1.2.0

MEMBER    ROLE      READY   REVISION    WAITING FOR
cache-0   Primary   true    aaa (old)   Soak
cache-1   Replica   true    bbb
`))
}

func TestTheFleetDoesNotPassOffAnOldStatusAsCurrent(t *testing.T) {
	s, edited := newScreen(), midRollout()
	edited.Name, edited.cluster.Generation, edited.cluster.Status.WaitingUntil = "edited", 3, nil
	s.printFleet(&selection{allNamespaces: true}, []target{midRollout(), edited}, now)
	NewWithT(t).Expect(s.shown()).To(Equal(`
NAMESPACE   NAME     ENGINE   HEALTHY   UP-TO-DATE   PRIMARY   STATUS                  HELD       AGE
shop        cache    Valkey   2/2       1/2          cache-0   RollingOut (3m to go)   ccc (5h)   3d
shop        edited   Valkey   2/2       1/2          cache-0   Pending                 ccc (5h)   3d
`))
}

func TestACanaryThatIsNotHealthyYetHasNoTime(t *testing.T) {
	s, c := newScreen(), midRollout()
	c.cluster.Status.Canary.HealthySince = nil
	printCluster(s.out, c, now)
	NewWithT(t).Expect(s.shown()).NotTo(ContainSubstring("Canary"))
}

func TestChangesBecomeADiff(t *testing.T) {
	s := newScreen()
	s.out.coloured = true
	printChanges(s.out, "", []string{"a: 1 -> 2", "b: (none) -> x: y", "c: 3 -> (none)", "d: changed", "e: p -> q -> r", "and 4 more"})
	NewWithT(t).Expect(strings.NewReplacer("\x1b[0m", "", "\x1b[31m", "red ", "\x1b[32m", "green ", "\x1b[33m", "yellow ").Replace(s.shown())).To(Equal(`
red - a: 1
green + a: 2
green + b: x: y
red - c: 3
yellow ~ d: changed
yellow ~ e: p -> q -> r
yellow ~ and 4 more
`))
}

func TestAPlanSetsTheHeldChangesApartFromTheEdit(t *testing.T) {
	s := newScreen()
	forecast := plan.Forecast{
		Revision: "bbb", Changes: []string{"image: 9.1 -> 9.2", "tz: (none) -> UTC"}, Released: []string{"tz: (none) -> UTC"}, Waits: "it is paused",
		Steps: []plan.Step{{Member: "cache-2", Way: plan.Create}, {Member: "cache-1", Way: plan.Restart}, {Member: "cache-0", Way: plan.Restart, Handover: true}},
	}
	printPlan(s.out, planItem{ref: ref{"prod", "shop", "cache"}, Effect: effectOf(forecast), Forecast: forecast})
	NewWithT(t).Expect(s.shown()).To(Equal(`
shop/cache in prod: 2 pods would restart, for revision bbb
  It would wait: it is paused
  Changes:
    - image: 9.1
    + image: 9.2
  Held changes that go along:
    + tz: UTC
  Steps:
    1. create cache-2
    2. restart cache-1
    3. hand the primary's role over, then restart cache-0
`))
}

var hostileText = rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.SampledFrom([]rune("\x1b\x9b\x07\x7f\r\n\t\b\u0085\u202e\U000e0041\\\"%"))))

func unprintable(shown string) bool {
	return strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
}

func TestTextFromAClusterCannotDriveTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, c, hostile := newScreen(), midRollout(), hostileText.Draw(t, "text")
		status := &c.cluster.Status
		c.cluster.Spec.Image, status.Conditions[0].Message, status.Members[0].Name = hostile, hostile, hostile
		status.Held.Changes = []string{hostile, "path: old -> " + hostile}

		printCluster(s.out, c, now)
		s.printFleet(&selection{}, []target{c}, now)
		printHeld(s.out, []diffItem{{Held: status.Held}}, now)
		s.HandleWarningHeader(299, "", hostile)
		_ = s.report(errors.New(hostile))

		NewWithT(t).Expect(s.String()).NotTo(Satisfy(unprintable))
	})
}

func TestJSONAndYAMLAreSafeToShowAndLoseNothing(t *testing.T) {
	for name, parse := range map[format]func([]byte, any) error{
		"json": json.Unmarshal,
		"yaml": func(data []byte, into any) error { return yaml.Unmarshal(data, into) },
	} {
		rapid.Check(t, func(t *rapid.T) {
			g, s, items := NewWithT(t), newScreen(), []ref{{Name: "x" + hostileText.Draw(t, "text")}}
			s.format = name
			g.Expect(show(s.console, items, nil)).To(Succeed())
			g.Expect(s.String()).NotTo(MatchRegexp(`[^\n\P{Cc}]`), "a control character")
			var parsed struct{ Items []ref }
			g.Expect(parse([]byte(s.String()), &parsed)).To(Succeed())
			g.Expect(parsed.Items).To(Equal(items))
		})
	}
}
