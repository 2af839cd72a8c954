package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func addGrantFlags(cmd *cobra.Command, owner *string, pools *[]string) *cobra.Command {
	cmd.Flags().StringVar(owner, "subject", "", "the user who will own the device (default: the key's user)")
	cmd.Flags().StringArrayVar(pools, "pool", nil, "a pool that the device will serve; may be repeated (admins only)")
	return cmd
}

// ownerOf takes a --subject that is written as for --as, too.
func ownerOf(subject string) string { return strings.TrimPrefix(subject, "user:") }

func edgeApproveCommand() *cobra.Command {
	var grant adminapi.EnrolmentGrant
	var deny bool
	cmd := &cobra.Command{
		Use:   "approve CODE",
		Short: "Approve a device that is waiting to join",
		RunE: func(cmd *cobra.Command, args []string) error {
			grant.Code, grant.Owner = args[0], ownerOf(grant.Owner)
			if deny {
				return askAndReport(cmd, adminapi.DenyEnrolment, adminapi.EnrolmentRef{Code: grant.Code}, func(w io.Writer, denied adminapi.Enrolment) { fmt.Fprintf(w, "Denied %q.\n", denied.Name) })
			}
			asked := terminal.Is(cmd.InOrStdin())
			if asked {
				waiting, err := gatewayclient.Call(cmd.Context(), adminapi.GetEnrolment, adminapi.EnrolmentRef{Code: grant.Code})
				if err != nil {
					return err
				}
				printEnrolment(cmd.ErrOrStderr(), waiting)
				if err := confirm(cmd, "Does the device show this key?"); err != nil {
					return err
				}
			}
			return askAndReport(cmd, adminapi.ApproveEnrolment, grant, func(w io.Writer, approved adminapi.Enrolment) {
				if !asked {
					printEnrolment(w, approved)
				}
				fmt.Fprintf(w, "Approved %q for %s.\n", approved.Name, redact.Line(holders(approved.Owner, approved.Pools)))
			})
		},
	}
	cmd.Flags().BoolVar(&deny, "deny", false, "turn the device away instead")
	return addYesFlag(addJSONFlag(addGrantFlags(cmd, &grant.Owner, &grant.Pools)))
}

func printEnrolment(w io.Writer, enrolment adminapi.Enrolment) {
	terminal.Table(w, nil, [][]string{
		{"Device", enrolment.Name}, {"Platform", enrolment.Platform}, {"Address", enrolment.Address}, {"Key", enrolment.Fingerprint},
	})
}

// holders says whose a device is.
func holders(owner string, pools []string) string {
	var all []string
	if owner != "" {
		all = append(all, owner)
	}
	for _, pool := range pools {
		all = append(all, "pool "+pool)
	}
	return strings.Join(all, ", ")
}

func edgeTokenCommand() *cobra.Command {
	request := adminapi.JoinTokenRequest{Expires: catalog.Duration(time.Hour)}
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a token that lets devices join with no approval",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if request.Uses < 1 || request.Expires <= 0 {
				return errors.New("--uses and --expires must be more than zero")
			}
			request.Owner = ownerOf(request.Owner)
			return askAndReport(cmd, adminapi.CreateJoinToken, request, func(w io.Writer, token adminapi.JoinToken) { fmt.Fprintln(w, redact.Line(token.Token)) })
		},
	}
	cmd.Flags().IntVar(&request.Uses, "uses", 1, "how many devices it enrols")
	cmd.Flags().Var(durationFlag{&request.Expires}, "expires", "how long it lasts")
	addCommands(cmd, edgeTokenListCommand(), edgeTokenRevokeCommand())
	return addJSONFlag(addGrantFlags(cmd, &request.Owner, &request.Pools))
}

func edgeTokenListCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "list",
		Short: "List the join tokens that have uses left",
		RunE: func(cmd *cobra.Command, _ []string) error {
			none, header := "No join tokens. `fentaris edge token` makes one.", []string{"ID", "FOR", "USES LEFT", "MADE BY", "EXPIRES", "PROBLEM"}
			return askAndList(cmd, adminapi.ListJoinTokens, adminapi.None{}, none, header, func(token adminapi.JoinTokenInfo) []string {
				return []string{token.ID, holders(token.Owner, token.Pools), strconv.Itoa(token.Uses), token.CreatedBy, terminal.Time(token.ExpiresAt), token.Problem}
			})
		},
	})
}

func edgeTokenRevokeCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "revoke ID",
		Short: "End a join token; the devices that it enrolled stay",
		RunE: func(cmd *cobra.Command, args []string) error {
			return askAndReport(cmd, adminapi.RevokeJoinToken, adminapi.JoinTokenRef{ID: args[0]}, func(w io.Writer, token adminapi.JoinTokenInfo) {
				fmt.Fprintln(w, redact.Line("Revoked join token "+token.ID+" for "+holders(token.Owner, token.Pools)+"."))
			})
		},
	})
}
