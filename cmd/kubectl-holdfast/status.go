package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
)

type statusItem struct {
	ref
	Engine     v1alpha1.Engine                `json:"engine"`
	Image      string                         `json:"image"`
	Paused     bool                           `json:"paused"`
	Generation int64                          `json:"generation"`
	Status     v1alpha1.StatefulClusterStatus `json:"status"`
}

func (p *plugin) status() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show the fleet in a table, or one cluster member by member",
		Example: `  kubectl holdfast status -A
  kubectl holdfast status cache
  kubectl holdfast status -l tier=cache --contexts staging,prod`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := p.find(cmd.Context(), &s, args)
			if err != nil {
				return err
			}
			items := each(targets, func(t target) statusItem {
				c := t.cluster
				return statusItem{t.ref, c.Spec.Engine, c.Spec.Image, c.Spec.Rollout.Paused, c.Generation, c.Status}
			})
			return show(p.console, items, func() {
				if len(s.names) != 1 {
					p.printFleet(&s, targets, time.Now())
					return
				}
				for i, t := range targets {
					if i > 0 {
						p.out.blank()
					}
					printCluster(p.out, t, time.Now())
				}
			})
		},
	}
	p.addSelection(cmd, &s)
	return cmd
}

func (p *plugin) printFleet(s *selection, targets []target, now time.Time) {
	if len(targets) == 0 {
		return
	}
	rows := []row{{bold, append(s.place(ref{"CONTEXT", "NAMESPACE", "NAME"}, p.contexts),
		"ENGINE", "HEALTHY", "UP-TO-DATE", "PRIMARY", "STATUS", "HELD", "AGE")}}
	for _, t := range targets {
		c, state := t.cluster, stateOf(t.cluster)
		var primaries []string
		members, upToDate, held := len(c.Status.Members), 0, ""
		if members == 0 && !c.Spec.Stopped {
			members = c.Spec.Members()
		}
		for _, m := range c.Status.Members {
			if m.Role == v1alpha1.Primary {
				primaries = append(primaries, m.Name)
			}
			if m.Revision == c.Status.Revision {
				upToDate++
			}
		}
		if h := c.Status.Held; h != nil {
			held = fmt.Sprintf("%s (%s)", h.Revision, age(h.Since.Time, now))
		}
		rows = append(rows, row{state.style, append(s.place(t.ref, p.contexts), string(c.Spec.Engine),
			fmt.Sprintf("%d/%d", c.Status.HealthyMembers, members), fmt.Sprintf("%d/%d", upToDate, members),
			strings.Join(primaries, ","), state.brief(c, now), held, age(c.CreationTimestamp.Time, now))})
	}
	p.out.table(rows...)
}

func printCluster(out printer, t target, now time.Time) {
	c, status, state := t.cluster, t.cluster.Status, stateOf(t.cluster)
	facts := []row{
		cells(bold, "Cluster:", t.String()),
		cells(plain, "Engine:", fmt.Sprintf("%s, from %s", c.Spec.Engine, c.Spec.Image)),
		cells(state.style, "Status:", state.reason+": "+state.message),
	}
	fact := func(s style, label, format string, args ...any) {
		facts = append(facts, cells(s, label, fmt.Sprintf(format, args...)))
	}
	if available := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionAvailable); available != nil && available.Status != metav1.ConditionTrue {
		fact(red, "Available:", "%s (%s) %s", available.Status, available.Reason, available.Message)
	}
	if len(c.Spec.Racks) > 0 {
		fact(plain, "Racks:", "%s", strings.Join(each(c.Spec.Racks, func(rack v1alpha1.Rack) string { return describeRack(c, rack) }), "; "))
	}
	if c.Spec.Rollout.Paused {
		fact(yellow, "Paused:", "no planned change reaches a pod until: %s", t.command("resume"))
	}
	if until := status.WaitingUntil; until != nil {
		fact(yellow, "Waits until:", "%s, in %s", until.In(now.Location()).Format("Mon 2 Jan 15:04:05 MST"), age(now, until.Time))
	}
	if canary := status.Canary; canary != nil && canary.HealthySince != nil && !canary.Passed {
		fact(yellow, "Canary:", "%s has been healthy for %s of %s", canary.Revision, age(canary.HealthySince.Time, now), c.Spec.Rollout.Soak)
	}
	if status.Revision != "" {
		fact(plain, "Revision:", "%s", status.Revision)
	}
	if held := status.Held; held != nil {
		fact(yellow, "Held:", "%s, for %s; to see it: %s", held.Revision, age(held.Since.Time, now), t.command("diff"))
	}
	if status.Operator.Version != "" {
		fact(plain, "Operator:", "%s", status.Operator.Version)
	}
	out.table(facts...)
	if len(status.Members) == 0 {
		return
	}

	members := []row{cells(bold, "MEMBER", "ROLE", "READY", "REVISION", "WAITING FOR")}
	for _, m := range status.Members {
		s, revision := plain, m.Revision
		if revision != "" && revision != status.Revision {
			s, revision = yellow, revision+" (old)"
		}
		if !m.Ready {
			s = red
		}
		members = append(members, cells(s, m.Name, string(m.Role), strconv.FormatBool(m.Ready), revision, m.WaitingFor))
	}
	out.blank()
	out.table(members...)
}

func describeRack(c *v1alpha1.StatefulCluster, rack v1alpha1.Rack) string {
	name, healthy := rack.Name, 0
	if rack.Zone != "" {
		name += " in " + rack.Zone
	}
	for ordinal := range int(c.Spec.Replicas) {
		id := string(plan.MemberID(c.Name+"-"+rack.Name, ordinal))
		if slices.ContainsFunc(c.Status.Members, func(m v1alpha1.Member) bool { return m.Name == id && m.Ready }) {
			healthy++
		}
	}
	return fmt.Sprintf("%s, %d/%d healthy", name, healthy, c.Spec.Replicas)
}

// state is how a cluster stands with its present spec.
type state struct {
	reason, message string
	style           style
	ready, stalled  bool
}

func stateOf(c *v1alpha1.StatefulCluster) state {
	ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || c.Status.ObservedGeneration != c.Generation:
		return state{reason: "Pending", message: "no operator has reported on this spec yet", style: yellow}
	case ready.Status == metav1.ConditionTrue:
		return state{reason: ready.Reason, message: ready.Message, ready: true}
	case meta.IsStatusConditionTrue(c.Status.Conditions, v1alpha1.ConditionStalled):
		return state{reason: ready.Reason, message: ready.Message, style: red, stalled: true}
	}
	return state{reason: ready.Reason, message: ready.Message, style: yellow}
}

// brief fits the state in a cell.
func (s state) brief(c *v1alpha1.StatefulCluster, now time.Time) string {
	switch until := c.Status.WaitingUntil; {
	case c.Spec.Rollout.Paused && s.reason != "Paused":
		return s.reason + " (paused)"
	case until != nil:
		return fmt.Sprintf("%s (%s to go)", s.reason, age(now, until.Time))
	}
	return s.reason
}
