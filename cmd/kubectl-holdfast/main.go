// Kubectl-holdfast is the kubectl plugin: it shows what Holdfast holds and would do, and asks it to act.
package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// version is set by the build.
var version = "dev"

// plugin is what all commands share.
type plugin struct {
	console
	kubeFlags *genericclioptions.ConfigFlags
	contexts  []string
}

func main() {
	// The libraries would log what they also return, and unescaped.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills

	p := &plugin{console: console{
		in: os.Stdin, interactive: printers.IsTerminal(os.Stdin),
		out: printer{os.Stdout, printers.AllowsColorOutput(os.Stdout)},
		err: printer{os.Stderr, printers.AllowsColorOutput(os.Stderr)},
	}}
	code := p.report(p.root().ExecuteContext(ctx))
	if ctx.Err() != nil {
		code = exitInterrupted
	}
	os.Exit(int(code))
}

func (p *plugin) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "kubectl-holdfast",
		Version: version,
		Long: `See what Holdfast holds and what an edit would do, and choose when databases restart.

Every command also takes the connection flags of "kubectl options", such as --as and --token.

` + exitCodes,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl holdfast"},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}, // kubectl's own completion calls ours
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetOut(p.out.to)
	root.SetErr(p.err.to)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return hint(err, "See: %s --help", cmd.CommandPath()) })

	flags := root.PersistentFlags()
	p.kubeFlags = genericclioptions.NewConfigFlags(false)
	p.kubeFlags.AddFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace"}, f.Name)
	})
	// A --context that could be repeated would make the one in an alias add to the one that is typed.
	flags.StringSliceVar(&p.contexts, "contexts", nil, "Several kubeconfig contexts, to take in turn; the first failure stops the rest")
	flags.VarP(&p.format, "output", "o", "Print json or yaml")
	root.MarkFlagsMutuallyExclusive("context", "contexts")
	complete(root, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	complete(root, "context", p.completeContexts)
	complete(root, "contexts", p.completeContexts)
	complete(root, "namespace", p.completeNamespaces)

	addGroup(root, "Look:", p.status(), p.diff(), p.plan())
	addGroup(root, "Act:", p.restart(), p.applyHeld(), p.switchover(), p.pause(), p.resume(), p.task())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func init() { cobra.EnableCommandSorting = false }
