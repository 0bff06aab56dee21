package main

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/svc"
)

const about = `Make this host's services be what you say, and report what happened.

A service counts as running once it has stayed up. A second run changes nothing.

Exit status: 0 all is as asked; 1 a service failed; 64 a bad command line or
manifest, nothing done. With --detailed-exitcodes, 2 if something changed.`

const examples = `  ensure-running nginx salt-proxy@edge-1
  ensure-running --stopped telnetd
  ensure-running apply services.yaml --dry-run
  ensure-running status -f services.yaml`

func (a *app) commands() *cobra.Command {
	root := a.ensureCommand()
	root.Use, root.Long, root.Example = "ensure-running NAME...", about, examples
	root.Version = buildVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		a.accepted = err == nil
		return err
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	a.addHostFlags(flags)
	flags.BoolVar(&a.dryRun, "dry-run", false, "show what would change, with diffs, and change nothing")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "give every instance its own line, and show files and diffs")
	flags.BoolVar(&a.detailedExit, "detailed-exitcodes", false, "exit 2 if something changed, or would")
	_ = root.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends.Names(), cobra.ShellCompDirectiveNoFileComp))
	_ = root.MarkPersistentFlagDirname("state-dir")

	root.AddCommand(a.ensureCommand(), a.applyCommand(), a.removeCommand(), a.statusCommand(),
		a.logsCommand(), a.watchCommand(), a.renderCommand())
	return root
}

// version is set by the release build.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) ensureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ensure NAME...",
		Short: "Make installed services running and enabled",
		Example: `  ensure-running ensure nginx salt-proxy@edge-1
  ensure-running ensure --stopped --if-installed telnetd`,
		Args:              someNames,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			req, err := a.named(names, "apply")
			if err != nil {
				return err
			}
			if !cmd.HasParent() {
				if err := a.refuseMistypedCommand(cmd, names[0]); err != nil {
					return err
				}
			}
			return a.change(req, a.ensureOp())
		},
	}
	cmd.Flags().BoolVar(&a.stopped, "stopped", false, "make them stopped and disabled instead")
	a.addIfInstalled(cmd)
	return cmd
}

func (a *app) addIfInstalled(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.ifInstalled, "if-installed", false, "skip a named service that is not installed")
}

// manifestCommand completes a command whose only argument is a manifest.
func (a *app) manifestCommand(cmd *cobra.Command, run func(request) error) *cobra.Command {
	cmd.Args = exactlyOne("manifest")
	cmd.ValidArgsFunction = cobra.FixedCompletions(manifestExtensions(), cobra.ShellCompDirectiveFilterFileExt)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		req, err := a.load(args[0])
		if err != nil {
			return err
		}
		return run(req)
	}
	return cmd
}

func (a *app) applyCommand() *cobra.Command {
	return a.manifestCommand(&cobra.Command{
		Use:   "apply FILE",
		Short: "Make the services of a manifest be as it says",
		Example: `  ensure-running apply services.yaml --dry-run
  ensure-running apply services.yaml
  generate-manifest | ensure-running apply - --json`,
	}, func(req request) error { return a.change(req, a.ensureOp()) })
}

func (a *app) removeCommand() *cobra.Command {
	return a.manifestCommand(&cobra.Command{
		Use:     "remove FILE",
		Short:   "Stop and remove what a manifest created",
		Example: "  ensure-running remove services.yaml --dry-run",
	}, func(req request) error { return a.change(req, a.removeOp()) })
}

func (a *app) watchCommand() *cobra.Command {
	return a.manifestCommand(&cobra.Command{
		Use:   "watch FILE",
		Short: "Apply a manifest, then keep it so",
		Long: `Apply a manifest, then keep it so until interrupted: start what dies, and pick
up edits to the manifest and its id lists. It logs to standard error.`,
		Example: "  ensure-running watch services.yaml",
	}, a.watch)
}

func (a *app) renderCommand() *cobra.Command {
	var out string
	cmd := a.manifestCommand(&cobra.Command{
		Use:     "render FILE --backend NAME --out DIR",
		Short:   "Write a manifest's native files, for any OS from any OS",
		Example: "  ensure-running render services.yaml --backend launchd --out build/macos",
	}, func(req request) error { return a.render(req, out) })
	cmd.Flags().StringVar(&out, "out", "", "write under `DIR` the paths that the files have on the host")
	_ = cmd.MarkFlagRequired("out")
	_ = cmd.MarkFlagDirname("out")
	return cmd
}

func (a *app) statusCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "status {NAME... | -f FILE}",
		Short: "Show services; exit 3 unless all run",
		Example: `  ensure-running status nginx salt-proxy@edge-1
  ensure-running status -f services.yaml --json`,
		Args: func(cmd *cobra.Command, names []string) error {
			if (file == "") == (len(names) == 0) {
				return usagef("%s takes either names or -f FILE", cmd.Name())
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, names []string) error {
			req, err := a.named(names, "status -f")
			if file != "" {
				req, err = a.load(file)
			}
			if err != nil {
				return err
			}
			return a.status(req)
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "show the services of the manifest `FILE`")
	_ = cmd.MarkFlagFilename("file", manifestExtensions()...)
	a.addIfInstalled(cmd)
	return cmd
}

func (a *app) logsCommand() *cobra.Command {
	var options svc.LogOptions
	cmd := &cobra.Command{
		Use:               "logs NAME",
		Short:             "Show what a service wrote",
		Example:           "  ensure-running logs salt-proxy@edge-1 -n 100 --follow",
		Args:              exactlyOne("service"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(_ *cobra.Command, args []string) error { return a.logs(args[0], options) },
	}
	cmd.Flags().IntVarP(&options.Lines, "lines", "n", 50, "show the last `LINES` lines")
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "then show new lines as they come")
	return cmd
}

func someNames(_ *cobra.Command, names []string) error {
	if len(names) == 0 {
		return usagef("name a service, as in 'ensure-running nginx', or apply a manifest")
	}
	return nil
}

func exactlyOne(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usagef("%s takes one %s, and was given %d", cmd.Name(), what, len(args))
		}
		return nil
	}
}
