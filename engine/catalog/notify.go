package catalog

import "strings"

// Notify is a receiver of events.
type Notify struct {
	// URL holds text and secrets. Whoever knows it can usually post to the receiver, so it is never shown.
	URL    Template     `json:"url"`
	Format NotifyFormat `json:"format"`
	// Secret is the name of the declared secret that signs each notification, if one does.
	Secret string   `json:"secret,omitzero"`
	Events []string `json:"events"`
}

// NotifyFormat is the form of a notification's body.
type NotifyFormat string

// The formats.
const (
	NotifyJSON  NotifyFormat = "json"
	NotifySlack NotifyFormat = "slack"
)

// NotifyEvents returns the names of the events that a Notify may ask for: all of a gateway's, but for those about
// notifications themselves.
func NotifyEvents() []string {
	return strings.Fields(`
		account.not_stored account.sign_in_failed accounts.not_reencrypted accounts.reencrypted
		approval.decided approval.requested
		audit.dropped audit.prune_failed audit.recovered audit.stalled audit.trimmed
		auth.groups_missing auth.last_use_unsaved auth.provider_failed auth.refused auth.sign_out_failed auth.userinfo_refused
		catalog.applied catalog.load_failed catalog.prune_failed catalog.reload_failed catalog.watch_paused
		client.disconnected console.failed deployment.changed
		device.approve device.clone device.connected device.default device.deny device.desired device.desired_failed
		device.disconnect device.disconnected device.enrol device.installation device.manifest_refused
		device.manifest_unavailable device.misbehaved device.reconciled device.refused device.request_failed device.revoke
		device.save_failed device.token device.token_revoke device.update
		draining
		installation.activated installation.activation installation.attempt installation.cleanup installation.failed
		installation.removed installation.source installation.verification
		name.shortened name.withheld
		oauth.client_fetch_failed oauth.client_registered oauth.client_secret_unreadable oauth.client_secret_wrong
		operator.unreachable
		orchestration.child_finished orchestration.child_not_bound orchestration.child_started orchestration.finished
		orchestration.started
		profile.ended profile.started
		request.cancelled request.completed request.failed request.timed_out
		search.learning_full search.lessons_unsaved selection.saved selection.store_failed
		server.mended server.recovered server.unavailable server.waiting
		serving
		session.bindings_unread session.bound session.ended session.not_bound session.not_deleted session.not_opened
		session.not_released session.released session.started
		target.resolved tls.renewal_failed
		workload.failed workload.not_stopped workload.started workload.stopped`)
}
