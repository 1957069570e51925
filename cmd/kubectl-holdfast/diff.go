package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/api/v1alpha1"
)

type diffItem struct {
	ref
	Revision string         `json:"revision"`
	Held     *v1alpha1.Held `json:"held"`
}

func (p *plugin) diff() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what the operator would change, and holds back",
		Long:  "Show what the operator would change, and holds back. The exit code is 1 if anything is held.",
		Example: `  kubectl holdfast diff cache
  kubectl holdfast diff -A`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := p.find(cmd.Context(), &s, args)
			if err != nil {
				return err
			}
			var items []diffItem
			for _, t := range targets {
				if status := t.cluster.Status; status.ObservedGeneration != t.cluster.Generation {
					p.err.say(yellow, "Warning: no operator has reported on the present spec of %s", t)
				}
				if status := t.cluster.Status; status.Held != nil {
					items = append(items, diffItem{t.ref, status.Revision, status.Held})
				}
			}
			if len(items) == 0 && len(targets) > 0 {
				p.err.say(plain, "Nothing is held.")
			}
			if err := show(p.console, items, func() { printHeld(p.out, items, time.Now()) }); err != nil || len(items) == 0 {
				return err
			}
			return exitDiffers
		},
	}
	p.addSelection(cmd, &s)
	return cmd
}

func printHeld(out printer, items []diffItem, now time.Time) {
	for i, item := range items {
		if i > 0 {
			out.blank()
		}
		out.say(bold, "--- %s: revision %s, deployed", item.ref, item.Revision)
		out.say(bold, "+++ %s: revision %s, from operator %s, held for %s", item.ref, item.Held.Revision, item.Held.IntroducedBy, age(item.Held.Since.Time, now))
		printChanges(out, "", item.Held.Changes)
	}
}

// printChanges turns each "path: old -> new" into a line removed and a line added.
func printChanges(out printer, indent string, changes []string) {
	const absent = "(none)"
	for _, change := range changes {
		path, values, _ := strings.Cut(change, ": ")
		sides := strings.Split(values, " -> ")
		if len(sides) != 2 { // it gives no values, or a value has an arrow of its own
			out.say(yellow, "%s~ %s", indent, change)
			continue
		}
		if sides[0] != absent {
			out.say(red, "%s- %s: %s", indent, path, sides[0])
		}
		if sides[1] != absent {
			out.say(green, "%s+ %s: %s", indent, path, sides[1])
		}
	}
}
