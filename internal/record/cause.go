package record

// Cause is why a VIP moved, or why this node began or ceased to answer for it.
type Cause string

// The causes. They appear in logs, history, metrics and hooks, so they never change.
const (
	FirstHolder    Cause = "first-holder"
	Vacant         Cause = "vacant"
	HolderSilent   Cause = "holder-silent"
	SessionLost    Cause = "session-lost"
	SessionRevoked Cause = "session-revoked"
	Restarted      Cause = "restarted"
	Forced         Cause = "forced"
	Refereed       Cause = "refereed"
	Stopped        Cause = "stopped"
	Drained        Cause = "drained"
	BecameUnfit    Cause = "unfit"
	Outranked      Cause = "outranked"
	Removed        Cause = "removed"
	Moved          Cause = "moved"
	Rebalanced     Cause = "rebalanced"
	Preferred      Cause = "preferred"
	Avoided        Cause = "avoided"
	Spread         Cause = "spread"
	TermRaised     Cause = "term-raised"
	QuorumLapsed   Cause = "quorum-lapsed"
	QuorumRegained Cause = "quorum-regained"
	HistoryChanged Cause = "history-changed"
)

// Fault reports a cause that counts against the node that lost the VIP.
func (c Cause) Fault() bool {
	return c == HolderSilent || c == SessionLost || c == BecameUnfit || c == Outranked || c == Restarted
}

// Planned reports a move that nothing wrong with the holder has brought about.
func (c Cause) Planned() bool {
	return c == Stopped || c == Drained || c == Moved || c == Rebalanced || c == Preferred || c == Avoided
}

// Voluntary reports a move that the holder wrote itself, once it had stopped answering.
func (c Cause) Voluntary() bool {
	return c.Planned() || c == BecameUnfit || c == Outranked || c == Removed || c == Spread || c == SessionRevoked
}
