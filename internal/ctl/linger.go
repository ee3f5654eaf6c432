package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const (
	lingerPoll = 100 * time.Millisecond
	// lingerSlack allows for a node's saying that its time is up.
	lingerSlack = 10 * time.Second
)

// awaitConnections returns once a drained node lingers for no VIP. The daemon
// does not wait for that itself, since it can take longer than any command may.
func (c *cli) awaitConnections(cmd *cobra.Command, node string) error {
	began, told := time.Now(), false
	for {
		s, err := c.fetchStatus(cmd.Context())
		if err != nil {
			return err
		}
		left := show.LingeringOn(node, s.VIPs)
		if left.Linger == 0 {
			return nil
		}
		if time.Since(began) > cmp.Or(c.timeout, time.Duration(left.Linger)+lingerSlack) {
			return failure{fmt.Errorf("%s is drained, but still has %s", node, show.Connections(left.Connections))}
		}
		if left.Connections > 0 && !told && !c.json {
			told = true
			_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "Waiting up to %v for %s to end.\n", time.Duration(left.Linger), show.Connections(left.Connections))
		}
		if !wake.Sleep(cmd.Context(), lingerPoll) {
			return failure{errors.New("interrupted; the node is drained, and may still have connections")}
		}
	}
}
