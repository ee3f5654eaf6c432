package elect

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
	Stopped        Cause = "stopped"
	Drained        Cause = "drained"
	BecameUnfit    Cause = "unfit"
	Removed        Cause = "removed"
	Moved          Cause = "moved"
	Rebalanced     Cause = "rebalanced"
	Preferred      Cause = "preferred"
	Avoided        Cause = "avoided"
	Spread         Cause = "spread"
	QuorumLapsed   Cause = "quorum-lapsed"
	QuorumRegained Cause = "quorum-regained"
	HistoryChanged Cause = "history-changed"
)

var causeTexts = map[Cause]string{
	FirstHolder:    "nobody had held it before",
	Vacant:         "nobody held it",
	HolderSilent:   "the last holder's witnesses withdrew from it",
	SessionLost:    "the last holder lost its etcd session",
	SessionRevoked: "the last holder's etcd lease was revoked",
	Restarted:      "vipd was restarted on the holder",
	Forced:         "it was taken over by force",
	Stopped:        "vipd was stopped on the last holder",
	Drained:        "the last holder was drained",
	BecameUnfit:    "the last holder became unfit",
	Removed:        "it was removed from the last holder's configuration",
	Moved:          "it was moved with vipctl",
	Rebalanced:     "the VIPs were rebalanced",
	Preferred:      "a preferred node was fit",
	Avoided:        "the last holder had a VIP that this one avoids",
	Spread:         "the VIPs were shared out",
}

// Text says in a clause why the seat last changed.
func (w Why) Text() string {
	text, ok := causeTexts[w.Cause]
	if !ok {
		text = string(w.Cause)
	}
	if w.Detail != "" {
		text += ": " + w.Detail
	}
	return text
}

// fault reports a cause that counts against the node that lost the VIP.
func (c Cause) fault() bool {
	return c == HolderSilent || c == SessionLost || c == BecameUnfit || c == Restarted
}
