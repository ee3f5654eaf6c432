package agent

import (
	"time"

	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
)

// sourceNAT is opened only once a VIP needs it, because it then hears of every change to nftables.
type sourceNAT struct {
	*netif.SourceNAT
	err   error // why it could not be opened
	retry *time.Timer
}

func (n sourceNAT) snapshot() plumbing.SourceNAT {
	if n.SourceNAT == nil {
		return plumbing.SourceNAT{Err: n.err}
	}
	return n.Snapshot()
}

func (a *Agent) translate(want []plumbing.Translation) {
	n, failedBefore := &a.nat, a.nat.err != nil
	if n.err = nil; n.SourceNAT == nil && len(want) > 0 {
		if n.SourceNAT, n.err = netif.OpenSourceNAT(a.log.Logger, a.inbox.ask(serving)); n.err == nil {
			a.network.start(n.Run)
		} else if !failedBefore {
			a.log.Error("cannot set up source NAT", "err", n.err)
			n.retry = time.AfterFunc(time.Second, a.inbox.ask(serving))
		} else {
			n.retry.Reset(time.Second)
		}
	}
	if n.SourceNAT != nil {
		n.Set(want)
	}
}
