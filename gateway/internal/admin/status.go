package admin

import (
	"context"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

func (s *Server) serveStatus() { handle(s, adminapi.GetStatus, planners, s.status) }

func (s *Server) status(ctx context.Context, _ auth.Principal, _ adminapi.None) (adminapi.Status, error) {
	status := s.Status()
	status.Devices, status.DevicesOnline = s.Fleet.Counts()
	status.Sessions = s.Proxy.Count()
	status.ChangedTools = s.withheldTools(ctx)
	status.Warnings = append(status.Warnings, s.Auth.Warnings()...)
	return status, nil
}
