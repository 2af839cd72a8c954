package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/atomicfile"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// savedProfile is a profile with its file in place of its data.
type savedProfile struct {
	adminapi.Profile
	File  string `json:"file"`
	Bytes int    `json:"bytes"`
}

func profileCommand() *cobra.Command {
	request := adminapi.ProfileRequest{Kind: "cpu", Duration: catalog.Duration(30 * time.Second)}
	var out string
	cmd := &cobra.Command{
		Use:   "profile [cpu|heap|allocs|goroutine]",
		Short: "Save a profile of the running gateway, for `go tool pprof`",
		Long: "Save a profile of the running gateway, for `go tool pprof`. It holds stacks and counts, and needs the admin role.\n\n" +
			"  cpu        where its time goes, over --duration (the default)\n" +
			"  heap       what holds its memory now\n" +
			"  allocs     what has allocated memory since it started\n" +
			"  goroutine  what each goroutine is doing or waiting for",
		ValidArgs: []string{"cpu", "heap", "allocs", "goroutine"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				request.Kind = args[0]
			}
			if request.Duration <= 0 {
				return errors.New("--duration must be more than 0, such as 30s")
			}
			if request.Kind != "cpu" && !cmd.Flags().Changed("duration") {
				request.Duration = 0
			}
			if out == "-" {
				return pipeProfile(cmd, request)
			}
			return saveProfile(cmd, request, out)
		},
	}
	cmd.Flags().Var(durationFlag{&request.Duration}, "duration", "how long a CPU profile runs, at most 5m")
	cmd.Flags().StringVar(&out, "out", "", "save it to `FILE`, or with - write it to a pipe (default: a new file in this folder)")
	cmd.Flags().StringVar(&request.Gateway, "gateway", "", "in managed mode, profile the gateway with this `ID` (default: the one that answers)")
	return addJSONFlag(cmd)
}

func saveProfile(cmd *cobra.Command, request adminapi.ProfileRequest, path string) error {
	// A file that cannot be written is found before the wait.
	onlyTrying, likely := errors.New("only trying"), cmp.Or(path, profileName(adminapi.Profile{Kind: request.Kind, Started: time.Now()}))
	if err := writeProfile(likely, func(io.Writer) error { return onlyTrying }); !errors.Is(err, onlyTrying) {
		return fmt.Errorf("--out: %w", err)
	}
	profile, err := takeProfile(cmd, request)
	if err != nil {
		return err
	}
	saved := savedProfile{profile, cmp.Or(path, profileName(profile)), len(profile.Data)}
	if err := writeProfile(saved.File, func(w io.Writer) error { _, err := w.Write(profile.Data); return err }); err != nil {
		return err
	}
	saved.Data = nil
	return report(cmd, saved, func(w io.Writer) {
		terminal.Linef(w, "Saved %s to %s", describeProfile(profile), saved.File)
		terminal.Linef(w, "Read it with: go tool pprof -top %s", redact.ShellWord(saved.File))
		if len(profile.OtherGateways) > 0 {
			terminal.Linef(w, "Other gateways, for --gateway: %s", strings.Join(profile.OtherGateways, ", "))
		}
	})
}

func pipeProfile(cmd *cobra.Command, request adminapi.ProfileRequest) error {
	switch {
	case wantsJSON(cmd):
		return errors.New("--out - and --json both need standard output: keep one")
	case terminal.Is(cmd.OutOrStdout()):
		return errors.New("a profile is binary, and this is a terminal: redirect the output, or name a file with --out")
	}
	profile, err := takeProfile(cmd, request)
	if err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(profile.Data); err != nil {
		return err
	}
	note(cmd, "Wrote %s. Read it with `go tool pprof -top FILE`.", describeProfile(profile))
	return nil
}

func takeProfile(cmd *cobra.Command, request adminapi.ProfileRequest) (adminapi.Profile, error) {
	if request.Kind == "cpu" {
		// A refusal comes sooner, and then there is no wait to announce.
		defer time.AfterFunc(time.Second, func() { note(cmd, "Profiling for %s. Ctrl-C gives it up.", request.Duration) }).Stop()
	}
	profile, err := gatewayclient.Call(cmd.Context(), adminapi.TakeProfile, request)
	switch {
	case err != nil && cmd.Context().Err() != nil:
		err = errors.New("interrupted: the profile was given up, and nothing was saved")
	case err == nil && len(profile.Data) == 0:
		err = errors.New("the answer holds no profile: check that the address is that of a Fentaris gateway")
	case profile.CutShort:
		note(cmd, "The gateway began to stop, so the profile ended early.")
	}
	return profile, err
}

// profileName returns one that no file in the working folder has.
func profileName(profile adminapi.Profile) string {
	stem := "fentaris-" + profile.Kind
	if len(profile.OtherGateways) > 0 {
		stem += "-" + profile.Gateway
	}
	stem = url.QueryEscape(stem) + profile.Started.Local().Format("-20060102-150405") // No answer may choose a folder.
	for name, n := stem+".pprof", 2; ; name, n = fmt.Sprintf("%s-%d.pprof", stem, n), n+1 {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}

func writeProfile(path string, content func(io.Writer) error) error {
	isProfile := func(*os.File) bool {
		return slices.ContainsFunc([]string{".pprof", ".prof", ".pgo", ".pb.gz"}, func(suffix string) bool { return strings.HasSuffix(path, suffix) })
	}
	if err := checkReplaceable(path, "named as a profile, with .pprof", isProfile); err != nil {
		return err
	}
	return atomicfile.Write(path, 0o600, content)
}

func describeProfile(profile adminapi.Profile) string {
	text := fmt.Sprintf("the %s profile of gateway %s", profile.Kind, profile.Gateway)
	if profile.Host != "" {
		text += " on " + profile.Host
	}
	if profile.Duration > 0 {
		text += fmt.Sprintf(" (%s)", profile.Duration)
	}
	return text
}
