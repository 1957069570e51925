package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/cmd/internal/engines"
	"holdfast.dev/holdfast/internal/plan"
)

func (p *plugin) task() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "task [NAME...] [ACTION]",
		Aliases: []string{"tasks"},
		Short:   "Run an action once, or list the tasks",
		Long: `Run an action once, as a StatefulTask. With no action, list the tasks.
An action begins with a capital: ` + strings.Join(knownActions, ", ") + `.
Tasks on several Cassandra clusters, such as the datacenters of a ring, run one after another.`,
		Example: `  kubectl holdfast task cache
  kubectl holdfast task cache Replace --member cache-1 --wait
  kubectl holdfast task cache Replace --member cache-0 --arg discardData=CLAIM_UID
  kubectl holdfast task events Repair --arg keyspace=shop --contexts east,west`,
	}
	r := p.newTaskRequest(cmd)
	member := cmd.Flags().String("member", "", "The `member` that the action is about")
	pairs := cmd.Flags().StringArray("arg", nil, "An option of the action, as `key=value`; may be repeated")
	cmd.ValidArgsFunction = p.completeTask
	complete(cmd, "member", p.completeMembers)
	complete(cmd, "arg", completeArgs)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names, spec, err := parseTask(args, *member, *pairs)
		switch {
		case err != nil:
			return err
		case spec.Action != "":
			return r.run(cmd.Context(), fmt.Sprintf("Run %s on", spec.Action), names, func(t target) (*job, error) { return r.taskFor(t, spec) })
		case *member != "" || len(*pairs) > 0 || r.wait || r.ignoreWindows:
			return hint(errors.New("those flags need an action"), actionHint)
		}
		if err = r.listTasks(cmd.Context(), names); errors.Is(err, errNoCluster) && len(names) > 1 {
			return hint(err, actionHint)
		}
		return err
	}
	return cmd
}

const actionHint = "An action begins with a capital, as in: kubectl holdfast task NAME Restart"

// isAction tells an action from a cluster, whose name has no capitals.
func isAction(arg string) bool { return arg != "" && 'A' <= arg[0] && arg[0] <= 'Z' }

func parseTask(args []string, member string, pairs []string) (names []string, spec v1alpha1.StatefulTaskSpec, err error) {
	spec.Member, spec.Args = member, map[string]v1alpha1.Arg{}
	for _, arg := range args {
		switch {
		case !isAction(arg):
			names = append(names, arg)
		case spec.Action != "":
			return nil, spec, fmt.Errorf("give one action, not %s and %s", spec.Action, arg)
		default:
			spec.Action = v1alpha1.Action(arg)
		}
	}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, spec, fmt.Errorf("--arg %q must be key=value", pair)
		}
		spec.Args[key] = v1alpha1.Arg(value)
	}
	if spec.Action == v1alpha1.Replace && member == "" {
		return nil, spec, errors.New("give the --member to replace")
	}
	return names, spec, nil
}

func (p *plugin) newTaskRequest(cmd *cobra.Command) *request {
	r := p.newRequest(cmd)
	cmd.Flags().BoolVar(&r.ignoreWindows, "ignore-windows", false, "Do not wait for rollout.windows or rollout.soak")
	return r
}

// taskFor leaves the name to the API server, since a name runs only once.
func (r *request) taskFor(t target, spec v1alpha1.StatefulTaskSpec) (*job, error) {
	if members := memberNames(t.cluster); spec.Member != "" && len(members) > 0 && !slices.Contains(members, spec.Member) {
		return nil, hint(fmt.Errorf("%s has no member %q", t, spec.Member), "Its members are: %s", some(members))
	}
	spec.Cluster, spec.IgnoreWindows = t.Name, r.ignoreWindows
	return &job{target: t, Task: &v1alpha1.StatefulTask{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, GenerateName: t.Name + "-" + strings.ToLower(string(spec.Action)) + "-"},
		Spec:       spec,
	}}, nil
}

func (j *job) createTask(ctx context.Context, out printer) error {
	if err := j.kube.Create(ctx, j.Task); err != nil {
		return err
	}
	out.say(plain, "%s: created task %s", j, j.Task.Name)
	if held := j.cluster.Status.Held; held != nil && j.Task.Spec.Action == v1alpha1.Restart {
		out.say(yellow, "%s: the held changes of revision %s go along", j, held.Revision)
	}
	if _, maintains := engines.All[j.cluster.Spec.Engine].Maintenance[j.Task.Spec.Action]; j.cluster.Spec.Rollout.Paused && !maintains {
		out.say(yellow, "%s: it is paused; to let planned changes go on: %s", j, j.command("resume"))
	}
	return nil
}

func taskStanding(task *v1alpha1.StatefulTask) standing {
	if failed := meta.FindStatusCondition(task.Status.Conditions, v1alpha1.ConditionFailed); failed != nil && failed.Status == metav1.ConditionTrue {
		return standing{reason: "Failed (" + failed.Reason + ")", message: failed.Message, ended: true, failed: true}
	}
	if complete := meta.FindStatusCondition(task.Status.Conditions, v1alpha1.ConditionComplete); complete != nil {
		s := standing{reason: complete.Reason, message: complete.Message, ended: complete.Status == metav1.ConditionTrue}
		if maintenance := task.Status.Maintenance; maintenance != nil && !s.ended {
			s.reason += " (" + maintenance.Progress + " done)"
		}
		return s
	}
	return standing{reason: "Pending", message: "no operator has seen the task yet"}
}

// listTasks shows each cluster's tasks in the order in which they run.
func (r *request) listTasks(ctx context.Context, names []string) error {
	targets, err := r.find(ctx, &r.selection, names)
	if err != nil {
		return err
	}
	var jobs []*job
	var k *kube
	var tasks map[ref][]*v1alpha1.StatefulTask
	for _, t := range targets {
		if t.kube != k {
			k = t.kube
			if tasks, err = r.tasksIn(ctx, k); err != nil {
				return k.failure(err)
			}
		}
		for _, task := range tasks[t.ref] {
			jobs = append(jobs, &job{target: t, Task: task})
		}
	}
	if len(jobs) == 0 && len(targets) > 0 {
		r.err.say(plain, "No tasks.")
	}
	return show(r.console, jobs, func() { r.printTasks(jobs, time.Now()) })
}

func (r *request) tasksIn(ctx context.Context, k *kube) (map[ref][]*v1alpha1.StatefulTask, error) {
	var list v1alpha1.StatefulTaskList
	if err := k.List(ctx, &list, r.scope(k)); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.StatefulTask) int { return plan.CompareTasks(&a, &b) })
	tasks := map[ref][]*v1alpha1.StatefulTask{}
	for _, task := range list.Items {
		of := ref{k.context, task.Namespace, task.Spec.Cluster}
		tasks[of] = append(tasks[of], &task)
	}
	return tasks, nil
}

func (r *request) printTasks(jobs []*job, now time.Time) {
	if len(jobs) == 0 {
		return
	}
	rows := []row{{bold, append(r.place(ref{"CONTEXT", "NAMESPACE", "CLUSTER"}, r.contexts), "TASK", "ACTION", "MEMBER", "STATUS", "AGE", "MESSAGE")}}
	for _, j := range jobs {
		task, s := j.Task, taskStanding(j.Task)
		rows = append(rows, row{s.style(), append(r.place(j.ref, r.contexts),
			task.Name, string(task.Spec.Action), task.Spec.Member, s.reason, age(task.CreationTimestamp.Time, now), s.message)})
	}
	r.out.table(rows...)
}
