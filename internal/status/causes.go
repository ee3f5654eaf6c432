package status

import "github.com/vipd-project/vipd/internal/record"

var causeTexts = map[record.Cause]string{
	record.FirstHolder:    "nobody had held it before",
	record.Vacant:         "nobody held it",
	record.HolderSilent:   "the last holder's witnesses withdrew from it",
	record.SessionLost:    "the last holder lost its etcd session",
	record.SessionRevoked: "the last holder's etcd lease was revoked",
	record.Restarted:      "vipd was restarted on the holder",
	record.Forced:         "it was taken over by force",
	record.Stopped:        "vipd was stopped on the last holder",
	record.Drained:        "the last holder was drained",
	record.BecameUnfit:    "the last holder became unfit",
	record.Removed:        "it was removed from the last holder's configuration",
	record.Moved:          "it was moved with vipctl",
	record.Rebalanced:     "the VIPs were rebalanced",
	record.Preferred:      "a preferred node was fit",
	record.Avoided:        "the last holder had a VIP that this one avoids",
	record.Spread:         "the VIPs were shared out",
}

// Why says in a clause why the seat last changed.
func Why(w record.Why) string {
	text, ok := causeTexts[w.Cause]
	if !ok {
		text = string(w.Cause)
	}
	if w.Detail != "" {
		text += ": " + w.Detail
	}
	return text
}
