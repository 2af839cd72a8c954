package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/servers"
)

// maxCheckDetail bounds the names in one check.
const maxCheckDetail = 300

func (s *Server) listServers(ctx context.Context, who auth.Principal, query adminapi.ServerQuery) ([]adminapi.Server, error) {
	return orNotFound(s.Proxy.Servers.List(ctx, who, query.MCP))
}

// orNotFound is for what fails only because no MCP has a name.
func orNotFound[T any](found T, err error) (T, error) {
	if err != nil {
		err = refuse(http.StatusNotFound, "%v", err)
	}
	return found, err
}

func (s *Server) readLogs(ctx context.Context, who auth.Principal, query adminapi.LogQuery) (adminapi.Logs, error) {
	if query.MCP == "" {
		return adminapi.Logs{}, errors.New("name an MCP: `fentaris servers` lists them")
	}
	note, err := orNotFound(s.Proxy.Servers.OutputElsewhere(who, query.MCP))
	if err != nil {
		return adminapi.Logs{}, err
	}
	logs, err := s.Proxy.Output.Read(ctx, query)
	logs.Note = note
	return logs, err
}

// addFailingServers makes a gateway's status tell of the servers that fail on any gateway, by name.
func addFailingServers(status *adminapi.Status, all []adminapi.Server) {
	broken := map[string][]string{}
	for _, server := range all {
		if server.Status != adminapi.ServerFailing {
			continue
		}
		server.Devices, server.Findings = nil, nil
		status.FailingServers = append(status.FailingServers, server)
		switch {
		case server.Waiting:
		case server.RunsOn == catalog.Cloud:
			broken[servers.CloudCheck] = append(broken[servers.CloudCheck], server.MCP)
		default:
			broken[servers.DeviceCheck] = append(broken[servers.DeviceCheck], server.MCP)
		}
	}
	for i, check := range status.Checks {
		if names := slices.Compact(broken[check.Name]); names != nil {
			status.Checks[i].Status, status.Checks[i].Detail = telemetry.Degraded, "failing: "+redact.Clip(strings.Join(names, ", "), maxCheckDetail)
		}
	}
	status.Health = telemetry.Worst(status.Checks)
}
