package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
)

// describeReferee says what keeps a VIP that has a referee to one holder.
func describeReferee(c *elect.Cluster, v *api.VIP, rule *config.VIP) {
	if want := c.Known[v.Name]; want == nil || len(want.Contenders) == 0 {
		return
	}
	st := c.Standings[v.Name]
	if v.Referee = rule.Referee.String(); st.Forced {
		return // nothing does
	}
	v.Guarantee = api.ByQuorum
	if st.Open && st.Alone || c.LoneClaimant(v.Name) != "" {
		v.Guarantee = api.ByReferee
	}
}

// lacksReferee reports that this node could not take a VIP from a dead holder, since that takes asking the link.
func lacksReferee(c *elect.Cluster, vip string) bool {
	seat, want := c.Seats[vip], c.Known[vip]
	return seat != nil && seat.Referee != "" && slices.Contains(seat.Witnesses, c.Node) && want != nil && len(want.Contenders) == 0
}

// refereesSuffice reports that no VIP needs etcd to stay served.
func refereesSuffice(c *elect.Cluster) bool {
	return !slices.ContainsFunc(c.AllRules(), func(rule *config.VIP) bool {
		return !rule.Anycast && (rule.Referee == nil || c.Standings[rule.Name].RefereeSilent)
	})
}

func refereeWarnings(c *elect.Cluster, vips []api.VIP) (warnings []diag.Warning) {
	var alone, silent, unheard, missing []string
	for _, v := range vips {
		if v.Guarantee == api.ByReferee {
			alone = append(alone, v.Name)
		}
		if c.Standings[v.Name].RefereeSilent && c.Rules(v.Name).Allows(c.Node) {
			silent = append(silent, v.Name)
		}
		if c.Standings[v.Name].Unclaimed && c.Rules(v.Name).Allows(c.Node) && v.Holder != c.Node && c.Serves(v.Holder, v.Name) {
			unheard = append(unheard, v.Name)
		}
		if lacksReferee(c, v.Name) {
			missing = append(missing, v.Name)
		}
	}
	if len(alone) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.Refereed, VIP: only(alone), Fix: "bring back every node that may hold it; after a reboot this clears by itself",
			Message: fmt.Sprintf("only the referee vouches for %s: two nodes would answer if both reached it and not each other", api.Few(alone)),
		})
	}
	if len(silent) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.RefereeSilent, VIP: only(silent), Fix: `check this node's cable and the referee; "gateway" needs a default route by the VIP's link`,
			Message: fmt.Sprintf("the referee of %s does not answer %s, which could not hold on or take over alone", api.Few(silent), c.Node),
		})
	}
	if len(unheard) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.ClaimsUnheard, VIP: only(unheard), Fix: "let the link carry broadcasts between the nodes, and give each file the same referee and first address",
			Message: fmt.Sprintf("%s reaches the referee of %s but does not hear the holder on the link, so both could answer if etcd or the beats failed", c.Node, api.Few(unheard)),
		})
	}
	if len(missing) > 0 {
		warnings = append(warnings, diag.Warning{
			Code: diag.RefereeMissing, VIP: only(missing), Fix: "give each file the same referee, and run vipctl reload",
			Message: fmt.Sprintf("the holder of %s has a referee and the file on %s has none, so %[2]s cannot take over from a dead holder", api.Few(missing), c.Node),
		})
	}
	return warnings
}

// AllowForReferees corrects the warnings about etcd for the VIPs that can do without it.
func AllowForReferees(warnings []diag.Warning, vips []api.VIP) []diag.Warning {
	var without []string
	refereed := false
	for _, v := range vips {
		if refereed = refereed || v.Referee != ""; v.Referee == "" && !v.Anycast {
			without = append(without, v.Name)
		}
	}
	if !refereed {
		return warnings
	}
	for i, w := range warnings {
		switch w.Code {
		case diag.EtcdTwoMembers:
			warnings[i].Message = fmt.Sprintf("etcd has two members, so the loss of either drops %s, for lack of a referee", api.Few(without))
		case diag.EtcdUnreachable:
			warnings[i].Message = strings.Replace(w.Message, nothingMoves, "only a VIP with a referee can move", 1)
		}
	}
	return slices.DeleteFunc(warnings, func(w diag.Warning) bool { return w.Code == diag.EtcdTwoMembers && len(without) == 0 })
}
