package plan

import (
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// firstTurn is how long the first candidate alone tries to get a VIP an address.
// Its link, or its way to the server, may be what is broken.
const firstTurn = 10 * time.Second

var bystanders = []diag.Code{diag.Down, diag.NotConfigured, diag.NotListed}

// renewing returns the VIPs whose DNS name or DHCP lease this node looks after:
// those that it holds and, if it is the first by name, those that no live node
// does. An answer that no node can use must still be followed to the next.
// Where the first gets no answer in time, the others try as well.
func renewing(c *elect.Cluster) map[string]bool {
	renews := map[string]bool{}
	for name, want := range c.Known {
		if !want.Config.Dynamic() || !c.Listed {
			continue
		}
		if holder := c.Holder(name); holder != "" && c.Alive(holder) {
			renews[name] = holder == c.Node
			continue
		}
		candidates := slices.DeleteFunc(c.NodeNames(), func(node string) bool {
			unfit := c.Unfit(node, name)
			return unfit != nil && slices.Contains(bystanders, unfit.Code)
		})
		place := slices.Index(candidates, c.Node)
		overdue := len(want.Addresses) == 0 && want.Unfit != nil && !c.Time.Before(want.Unfit.Since.Add(firstTurn))
		renews[name] = place == 0 || place > 0 && overdue
	}
	return renews
}
