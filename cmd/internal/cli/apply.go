package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// applyFlags are shared by apply and rollback.
type applyFlags struct {
	message string
	wait    catalog.Duration
}

func (f *applyFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVarP(&f.message, "message", "m", "", "say why, for the history")
	cmd.Flags().Var(durationFlag{&f.wait}, "wait", "wait this long for online devices to acknowledge, such as 30s")
	return addYesFlag(addJSONFlag(cmd))
}

func applyCommand() *cobra.Command {
	var flags applyFlags
	return addVarFlags(flags.addTo(&cobra.Command{
		Use:   "apply [DIR|FILE]",
		Short: "Show the plan, ask, and make it the next version",
		Long: "Apply sends the configuration in DIR, or a plan saved by `fentaris plan --out FILE`, to the gateway, which compiles\n" +
			"and tests it again. It is refused if the catalog has changed since the plan was made.",
		RunE: func(cmd *cobra.Command, args []string) error {
			path := dirArgument(args)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				return flags.applySaved(cmd, path)
			}
			loaded, err := loadConfig(cmd, path)
			if err != nil {
				return err
			}
			return flags.planAndApply(cmd, adminapi.Candidate{Sources: loaded.Sources}, config.GitCommit(cmd.Context(), path))
		},
	}))
}

func rollbackCommand() *cobra.Command {
	var flags applyFlags
	return flags.addTo(&cobra.Command{
		Use:   "rollback VERSION",
		Short: "Apply an old version as a new one",
		RunE: func(cmd *cobra.Command, args []string) error {
			version, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil || version < 1 {
				return fmt.Errorf("%q is not a version: `fentaris history` lists their numbers", args[0])
			}
			return flags.planAndApply(cmd, adminapi.Candidate{Rollback: version}, "")
		},
	})
}

// applyRequest applies what a plan shows, and nothing else.
func applyRequest(p *plan.Plan, candidate adminapi.Candidate, commit string) adminapi.ApplyRequest {
	return adminapi.ApplyRequest{
		Candidate: candidate, Commit: commit, Digest: p.ToDigest,
		Base: &adminapi.Base{Version: *p.FromVersion, Digest: p.FromDigest},
	}
}

func (f *applyFlags) planAndApply(cmd *cobra.Command, candidate adminapi.Candidate, commit string) error {
	p, err := askPlan(cmd, adminapi.PlanRequest{Candidate: candidate})
	if err != nil {
		return err
	}
	err = f.apply(cmd, p, applyRequest(p, candidate, commit))
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok && refusal.Status == http.StatusConflict {
		// The gateway may have been watching this very folder, and got there first.
		if p, again := askPlan(cmd, adminapi.PlanRequest{Candidate: candidate}); again == nil && !p.HasChanges {
			return f.apply(cmd, p, applyRequest(p, candidate, commit))
		}
	}
	return err
}

func (f *applyFlags) applySaved(cmd *cobra.Command, path string) error {
	if cmd.Flags().Changed("var") || cmd.Flags().Changed("var-file") {
		return errors.New("a saved plan holds its own variables: leave out --var and --var-file, or plan again")
	}
	request, err := readSavedPlan(path)
	if err != nil {
		return err
	}
	p, err := askPlan(cmd, adminapi.PlanRequest{Candidate: request.Candidate})
	if err != nil {
		return err
	}
	if now := applyRequest(p, request.Candidate, "").Base; *now != *request.Base {
		return fmt.Errorf("the saved plan is stale: it was made against catalog %d (%.19s), and the gateway has %d (%.19s). Run `fentaris plan` again",
			request.Base.Version, request.Base.Digest, now.Version, now.Digest)
	}
	return f.apply(cmd, p, request)
}

func (f *applyFlags) apply(cmd *cobra.Command, p *plan.Plan, request adminapi.ApplyRequest) error {
	if wantsJSON(cmd) {
		printPlan(cmd.ErrOrStderr(), p)
	} else {
		printPlan(cmd.OutOrStdout(), p)
	}
	if p.HasChanges {
		if err := confirm(cmd, fmt.Sprintf("Apply this as catalog %d?", *p.FromVersion+1)); err != nil {
			return err
		}
	}
	request.Message, request.Wait = f.message, f.wait
	applied, err := gatewayclient.Call(cmd.Context(), adminapi.Apply, request)
	if _, answered := errors.AsType[*adminapi.Error](err); err != nil && !answered {
		return fmt.Errorf("%w. The change was applied whole or not at all: `fentaris history` says which", err)
	} else if err != nil {
		return err
	}
	err = report(cmd, applied, func(w io.Writer) {
		if applied.Changed {
			fmt.Fprintf(w, "\nApplied: catalog %d is being served.\n", applied.Version)
		}
	})
	if applied.WatchPaused {
		note(cmd, "The gateway's folder differs from this catalog, so watching is paused until the two agree again.")
	}
	if len(applied.Unacknowledged) > 0 {
		return fmt.Errorf("catalog %d is applied, but after %s these devices have not acknowledged it: %s. See `fentaris edge list`",
			applied.Version, f.wait, strings.Join(applied.Unacknowledged, ", "))
	}
	return err
}

func historyCommand() *cobra.Command {
	var request adminapi.HistoryRequest
	cmd := addJSONFlag(&cobra.Command{
		Use:   "history",
		Short: "List the catalog's versions, newest first",
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []string{"VERSION", "TIME", "AUTHOR", "ORIGIN", "COMMIT", "MESSAGE"}
			return askAndList(cmd, adminapi.History, request, "", header, func(v adminapi.Version) []string {
				origin := v.Origin
				if v.RollbackOf != 0 {
					origin = fmt.Sprintf("rollback to %d", v.RollbackOf)
				}
				commit := fmt.Sprintf("%.10s", v.Commit)
				if strings.HasSuffix(v.Commit, "-dirty") {
					commit += "-dirty"
				}
				subject, _, _ := strings.Cut(v.Message, "\n")
				return []string{strconv.FormatInt(v.Version, 10), terminal.Time(v.Time), v.Author, origin, commit, subject}
			})
		},
	})
	cmd.Flags().IntVar(&request.Limit, "limit", 0, "list only the newest `N`")
	return cmd
}
