package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/json"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/cmd/internal/engines"
	"holdfast.dev/holdfast/controllers"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
)

// plansAtOnce hides the wait for each list, which the API server may hold for a tenth of a second.
const plansAtOnce = 32

// effect sums up a plan.
type effect string

const (
	noEffect  effect = "None"
	creates   effect = "Create"
	noRestart effect = "NoRestart"
	restarts  effect = "Restart"
	refused   effect = "Refused"
	unknown   effect = "Unknown"
)

type planItem struct {
	ref
	Effect effect `json:"effect"`
	plan.Forecast
	Unknown *cannotTell `json:"unknown,omitempty"`
}

// cannotTell is why there is no forecast.
type cannotTell struct {
	Why    string `json:"why"`
	Remedy string `json:"remedy"`
}

func (c *cannotTell) Error() string { return c.Why }

// planner is the command line of plan.
type planner struct {
	applier
	environments
	files        resource.FilenameOptions
	restartsOnly bool
}

func (p *plugin) plan() *cobra.Command {
	var pl planner
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what applying a manifest would do to the pods",
		Long: `Show what applying a manifest would do: nothing, a change in place, or which pods restart in what order,
and which held changes go along. It changes nothing, and runs the operator's own code.

The exit code is 0 if nothing would change, 1 if something would, 3 if it cannot tell, and 4 if the spec would be refused.`,
		Example: `  kubectl holdfast plan -f cache.yaml
  kubectl holdfast plan -k overlays/prod --server-side --restarts-only`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("plan takes manifests with -f, and no argument such as %q", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			items, err := pl.run(cmd.Context(), p)
			if err != nil {
				return err
			}
			if err := show(p.console, items, func() { printPlans(p.out, items) }); err != nil {
				return err
			}
			return slices.Max(append(each(items, pl.exitCode), exitOK))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&pl.files.Filenames, "filename", "f", nil, "A `file` or folder of manifests, or - for standard input")
	flags.BoolVarP(&pl.files.Recursive, "recursive", "R", false, "Read the folders within a folder too")
	flags.StringVarP(&pl.files.Kustomize, "kustomize", "k", "", "A kustomization's `folder`")
	flags.BoolVar(&pl.serverSide, "server-side", false, "Plan for kubectl apply --server-side")
	flags.BoolVar(&pl.forceConflicts, "force-conflicts", false, "With --server-side, take fields from other managers")
	flags.StringVar(&pl.fieldManager, "field-manager", "", "The `name` that will apply it; by default kubectl's")
	flags.StringVar(&pl.podDefaultsFile, "pod-defaults", "", "A `file` with the operator's POD_DEFAULTS, if you may not list its pods")
	flags.BoolVar(&pl.restartsOnly, "restarts-only", false, "Exit with 1 only if a pod would restart")
	return cmd
}

func (pl *planner) exitCode(item planItem) exitCode {
	switch {
	case item.Effect == refused:
		return exitFailed
	case item.Effect == unknown:
		return exitCannotTell
	case item.Effect == restarts, item.Effect != noEffect && !pl.restartsOnly:
		return exitDiffers
	}
	return exitOK
}

func (pl *planner) run(ctx context.Context, p *plugin) (items []planItem, err error) {
	if pl.forceConflicts && !pl.serverSide {
		return nil, errors.New("--force-conflicts needs --server-side")
	}
	if err := pl.readPodDefaults(); err != nil {
		return nil, err
	}
	manifests, err := readManifests(pl.files, p.err)
	if err != nil {
		return nil, err
	}
	kubes, err := p.connect()
	if err != nil {
		return nil, err
	}
	var forecasts []func(*planItem) error
	for _, k := range kubes {
		for _, manifest := range manifests {
			item := planItem{ref: ref{k.context, cmp.Or(manifest.GetNamespace(), k.namespace), manifest.GetName()}}
			if k.namespaceGiven && item.Namespace != k.namespace {
				return nil, fmt.Errorf("the manifest of %s is for another namespace than --namespace %s", item, k.namespace)
			}
			if slices.ContainsFunc(items, func(other planItem) bool { return other.ref == item.ref }) {
				return nil, fmt.Errorf("the input has %s twice", item)
			}
			manifest = manifest.DeepCopy()
			manifest.SetNamespace(item.Namespace)
			items, forecasts = append(items, item), append(forecasts, func(item *planItem) error { return pl.fillIn(ctx, item, k, manifest) })
		}
	}
	var group errgroup.Group
	group.SetLimit(plansAtOnce)
	errs := make([]error, len(items)) // so that the error is always that of the first manifest
	for i, forecast := range forecasts {
		group.Go(func() error { errs[i] = forecast(&items[i]); return nil })
	}
	_ = group.Wait()
	return items, cmp.Or(errs...)
}

func (pl *planner) fillIn(ctx context.Context, item *planItem, k *kube, manifest *unstructured.Unstructured) (err error) {
	if item.Effect, item.Forecast, err = pl.forecast(ctx, k, manifest); errors.As(err, &item.Unknown) {
		item.Effect = unknown
	} else if err != nil {
		return fmt.Errorf("%s: %w", item, explainDryRun(err))
	}
	return nil
}

func explainDryRun(err error) error {
	switch {
	case lacksPermission(err):
		return hint(err, "plan changes nothing, but its dry run needs the permissions of kubectl apply, and it reads what the operator reads, Secrets apart.")
	case apierrors.HasStatusCause(err, "FieldManagerConflict"):
		return hint(err, "kubectl apply --server-side would fail in the same way. To plan for taking those fields, add --force-conflicts.")
	}
	return explain(err)
}

func (pl *planner) forecast(ctx context.Context, k *kube, manifest *unstructured.Unstructured) (effect, plan.Forecast, error) {
	live, stored, err := pl.dryRun(ctx, k, manifest)
	if err != nil {
		return "", plan.Forecast{}, err
	}
	proposed, err := decode(stored)
	if err != nil {
		return "", plan.Forecast{}, err
	}
	environment := render.Environment{PodDefaults: pl.podDefaults}
	if live != nil {
		if environment, err = pl.environmentOf(ctx, k, proposed); err != nil {
			return "", plan.Forecast{}, err
		}
	}
	forecast, err := controllers.Preview(ctx, k, engines.All, environment, proposed)
	switch {
	case errors.Is(err, controllers.ErrOtherRendering):
		err = &cannotTell{"the operator has this plugin's version and defaults, yet its status shows another rendering of the present spec",
			"Use the plugin from the operator's own build; or, if the operator has just started, try again."}
	case live == nil && forecast.Refused == "":
		return creates, plan.Forecast{Steps: forecast.Steps}, err // the revision would be a guess
	}
	return effectOf(forecast), forecast, err
}

func effectOf(f plan.Forecast) effect {
	switch {
	case f.Refused != "":
		return refused
	case slices.ContainsFunc(f.Steps, func(s plan.Step) bool { return s.Way == plan.Restart }):
		return restarts
	case len(f.Steps)+len(f.Changes) > 0:
		return noRestart
	}
	return noEffect
}

// decode notices the fields of a newer CRD, which a typed read would silently drop.
func decode(object *unstructured.Unstructured) (*v1alpha1.StatefulCluster, error) {
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	cluster := &v1alpha1.StatefulCluster{}
	strict, err := json.UnmarshalStrict(data, cluster, json.DisallowUnknownFields)
	for _, problem := range strict {
		if strings.Contains(problem.Error(), `"spec.`) {
			return nil, &cannotTell{fmt.Sprintf("to plugin %s, the spec has an %v", version, problem), "Use the plugin of the operator's version."}
		}
	}
	return cluster, err
}

func printPlans(out printer, items []planItem) {
	for i, item := range items {
		if i > 0 {
			out.blank()
		}
		printPlan(out, item)
	}
}

func printPlan(out printer, item planItem) {
	switch item.Effect {
	case unknown:
		out.say(red, "%s: cannot tell: %s", item, item.Unknown.Why)
		out.say(plain, "  %s", item.Unknown.Remedy)
		return
	case refused:
		out.say(red, "%s: the operator would refuse this spec: %s", item, item.Refused)
		return
	case creates:
		out.say(bold, "%s: would be created", item)
		out.say(plain, "  It has no operator yet to compare versions and defaults with, so only plugin %s has checked the spec.", version)
	case restarts:
		n := len(slices.DeleteFunc(slices.Clone(item.Steps), func(s plan.Step) bool { return s.Way != plan.Restart }))
		out.say(bold, "%s: %s would restart, for revision %s", item, count(n, "pod"), item.Revision)
	case noRestart:
		out.say(bold, "%s: would change with no restart, at revision %s", item, item.Revision)
	case noEffect:
		out.say(bold, "%s: nothing that is deployed would change", item)
	}
	if item.Waits != "" {
		out.say(yellow, "  It would wait: %s", item.Waits)
	}
	if item.Ignored != "" {
		out.say(yellow, "  %s", item.Ignored)
	}
	section := func(title string, changes []string) {
		if len(changes) > 0 {
			out.say(plain, "  %s:", title)
			printChanges(out, "    ", changes)
		}
	}
	section("Changes", slices.DeleteFunc(slices.Clone(item.Changes), func(change string) bool { return slices.Contains(item.Released, change) }))
	section("Held changes that go along", item.Released)
	if len(item.Steps) > 0 {
		out.say(plain, "  Steps:")
	}
	for i, step := range item.Steps {
		out.say(plain, "    %d. %s", i+1, describeStep(step))
	}
	if len(item.Held) > 0 {
		out.say(plain, "  Still held:")
	}
	for _, change := range item.Held {
		out.say(faint, "    %s", change)
	}
}

var ways = map[plan.Way]string{
	plan.Create: "create %s", plan.Remove: "remove %s", plan.Grow: "grow the volume of %s",
	plan.InPlace: "change %s in place", plan.Restart: "restart %s",
}

func describeStep(step plan.Step) string {
	description := fmt.Sprintf(cmp.Or(ways[step.Way], string(step.Way)+" %s"), step.Member)
	switch {
	case step.Handover:
		return "hand the primary's role over, then " + description
	case step.Decommission:
		return "hand its data over, then " + description + " and delete its volume"
	}
	return description
}
