package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/process"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type planFlags struct {
	base, baseRef, out         string
	markdown, detailedExitCode bool
	replay                     catalog.Duration
}

func planCommand() *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan [DIR]",
		Short: "Show who would gain what, and where it would run",
		Long: "Plan compares the configuration in DIR with the catalog that the gateway is serving. With --base or --base-ref it\n" +
			"compares two configurations, and needs no gateway. It changes nothing and resolves no secret.",
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, dirArgument(args)) },
	}
	addVarFlags(addJSONFlag(cmd))
	cmd.Flags().StringVar(&flags.base, "base", "", "compare with the configuration in `DIR2`")
	cmd.Flags().StringVar(&flags.baseRef, "base-ref", "", "compare with DIR as it is at `GITREF`, such as origin/main")
	cmd.Flags().BoolVar(&flags.markdown, "markdown", false, "print Markdown for a pull request")
	cmd.Flags().StringVar(&flags.out, "out", "", "save the plan to `FILE`, for apply")
	cmd.Flags().BoolVar(&flags.detailedExitCode, "detailed-exitcode", false, "exit with 2 when there are changes")
	cmd.Flags().Var(durationFlag{&flags.replay}, "replay", "also judge the calls recorded in this long, such as 7d")
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, dir string) error {
	offline := cmd.Flags().Changed("base") || cmd.Flags().Changed("base-ref")
	switch {
	case f.markdown && wantsJSON(cmd):
		return errors.New("choose one of --json and --markdown")
	case offline && (f.base == "") == (f.baseRef == ""):
		return errors.New("give a value to exactly one of --base and --base-ref")
	case offline && (f.out != "" || f.replay != 0):
		return errors.New("--out and --replay need a plan against the gateway: leave out --base and --base-ref")
	}
	process.CollectForBatch()
	var (
		base      *config.Result
		compiling errgroup.Group
	)
	if offline {
		options := configOptions(cmd)
		compiling.Go(func() (err error) {
			base, err = f.compileBase(cmd.Context(), dir, options)
			return err
		})
	}
	loaded, err := loadConfig(cmd, dir)
	if err = cmp.Or(err, compiling.Wait()); err != nil {
		return err
	}
	var p *plan.Plan
	if offline {
		p, err = f.between(cmd, base, loaded.Catalog)
	} else {
		p, err = askPlan(cmd, adminapi.PlanRequest{Candidate: adminapi.Candidate{Sources: loaded.Sources}, Replay: f.replay})
	}
	if err != nil {
		return err
	}
	if f.out != "" {
		if err := savePlan(f.out, applyRequest(p, adminapi.Candidate{Sources: loaded.Sources}, config.GitCommit(cmd.Context(), dir))); err != nil {
			return err
		}
	}
	err = report(cmd, p, func(w io.Writer) {
		if f.markdown {
			fmt.Fprint(w, p.Markdown())
		} else {
			printPlan(w, p)
		}
	})
	if f.out != "" {
		note(cmd, "Saved. Apply exactly this with `fentaris apply %s`.", f.out)
	}
	return cmp.Or(err, exitIf(f.detailedExitCode && p.HasChanges, 2))
}

func askPlan(cmd *cobra.Command, request adminapi.PlanRequest) (*plan.Plan, error) {
	p, err := gatewayclient.Call(cmd.Context(), adminapi.Plan, request)
	if err == nil && p.FromVersion == nil {
		err = errors.New("the answer is not a plan: check that FENTARIS_URL is the address of a Fentaris gateway")
	}
	return &p, err
}

// compileBase returns nil when the Git revision has no configuration.
func (f *planFlags) compileBase(ctx context.Context, dir string, options config.Options) (*config.Result, error) {
	var (
		sources *config.Sources
		err     error
	)
	if f.baseRef != "" {
		sources, err = config.ReadAt(ctx, dir, f.baseRef, options)
	} else {
		sources, err = config.Read(f.base, movedTo(f.base, dir, options))
	}
	if err != nil {
		return nil, fmt.Errorf("the base configuration: %w", err)
	}
	if len(sources.Files) == 0 && f.baseRef != "" {
		return nil, nil
	}
	return config.CompileBase(sources), nil
}

// between plans against another configuration, with no gateway.
func (f *planFlags) between(cmd *cobra.Command, base *config.Result, to *catalog.Catalog) (*plan.Plan, error) {
	switch {
	case base == nil:
		note(cmd, "%s has no configuration in this folder, so everything is new.", f.baseRef)
		return plan.Between(catalog.New().Seal(), to, plan.World{})
	case base.Catalog == nil:
		printDiagnostics(cmd.ErrOrStderr(), f.base, base.Diagnostics.Errors())
		return nil, fmt.Errorf("the base configuration, %s, is not valid: choose a base that is", f.base+f.baseRef)
	}
	return plan.Between(base.Catalog, to, plan.World{})
}

// movedTo points each variables file that lies in dir to its counterpart in base, if there is one.
func movedTo(base, dir string, options config.Options) config.Options {
	files := make([]string, len(options.VarFiles))
	dir, _ = filepath.Abs(dir)
	for i, file := range options.VarFiles {
		files[i] = file
		file, _ = filepath.Abs(file)
		if inside, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(inside) {
			if _, err := os.Stat(filepath.Join(base, inside)); err == nil {
				files[i] = filepath.Join(base, inside)
			}
		}
	}
	options.VarFiles = files
	return options
}

func printPlan(w io.Writer, p *plan.Plan) {
	if !terminal.Colourful(w) {
		fmt.Fprint(w, p.Text(nil))
		return
	}
	styles := map[string]terminal.Style{"#": terminal.Bold, "+": terminal.Green, "-": terminal.Red, "~": terminal.Yellow, "!": terminal.Yellow}
	fmt.Fprint(w, p.Text(func(sign, line string) string {
		if s, styled := styles[sign]; styled {
			return terminal.Paint(w, s, line)
		}
		return line
	}))
}
