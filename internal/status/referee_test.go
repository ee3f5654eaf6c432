package status_test

import (
	"testing"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/status"
)

// pair is a and b with a referee, seen from b. a holds web.
func pair() cluster {
	c := electtest.New("b")
	c.Kill("c")
	delete(c.Reports, "c")
	c.Known["web"].Config.Referee, c.Known["web"].Contenders = &config.Referee{}, []string{"a", "b"}
	c.Seats["web"].Referee, c.Seats["web"].Witnesses = "gateway", []string{"b"}
	return c
}

func TestWhoAndWhyWithAReferee(t *testing.T) {
	survive := func(c cluster, st elect.Standing) {
		c.Reachable, c.Peers["a"], c.Standings["web"], c.Own.Serving = false, elect.Peer{Silent: true}, st, map[string]uint64{"web": 2}
	}
	noReferee := func(c cluster) { c.Known["web"].Config.Referee, c.Known["web"].Contenders = nil, nil }
	for name, row := range map[string]struct {
		spoil    func(cluster)
		want     string
		recorded bool // the seat is of this hold
	}{
		"whole": {func(cluster) {}, "standby served=true a>b [first-holder standby] []", true},
		"taken by the link": {
			func(c cluster) { survive(c, elect.Standing{Open: true, LinkStanding: elect.LinkStanding{Alone: true}}) },
			"holding served=true b> [down refereed] [node-down refereed]", false,
		},
		"taken by force": {
			func(c cluster) { survive(c, elect.Standing{Open: true, Forced: true}) },
			"holding served=true b> [down forced] [node-down forced]", false,
		},
		"started without etcd": {
			func(c cluster) {
				c.View, c.Reachable, c.Peers = elect.View{}, false, nil
				c.Standings["web"] = elect.Standing{LinkStanding: elect.LinkStanding{Claimant: "a"}}
			},
			"standby served=true a> [standby] [refereed]", false,
		},
		"only the holder has one": {noReferee, "standby served=true a>b [first-holder standby] [referee-missing]", true},
		"and it has died": {
			func(c cluster) { noReferee(c); c.Kill("a") },
			"standby served=false >b [down referee-missing] [node-down referee-missing]", true,
		},
	} {
		c := pair()
		row.spoil(c)
		if got := summary(c); got != row.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, row.want)
		}
		if v := status.VIPs(c.Cluster)[0]; (v.Cause != "" || len(v.Witnesses) > 0) != row.recorded {
			t.Errorf("%s: the cause is %q, and the witnesses are %v", name, v.Cause, v.Witnesses)
		}
	}
}

func TestOneOfTwoMayStopWhileEveryVIPHasAReferee(t *testing.T) {
	for name, row := range map[string]struct {
		spoil func(cluster)
		safe  bool
	}{
		"whole": {func(cluster) {}, true},
		"a silent referee": {func(c cluster) {
			c.Standings["web"] = elect.Standing{LinkStanding: elect.LinkStanding{RefereeSilent: true}}
		}, false},
		"a VIP without one": {func(c cluster) { c.Known["added"] = &elect.Want{Config: &config.VIP{Name: "added"}} }, false},
		"the other stops":   {func(c cluster) { c.Members["b"].Leaving = true }, false},
	} {
		c := pair()
		row.spoil(c)
		voters := []status.Voter{{Name: "a", Node: "a", Working: true}, {Name: "b", Node: "b", Working: true}}
		if got := status.MajorityWithout(c.Cluster, "a", voters); (got == nil) != row.safe {
			t.Errorf("%s: %v", name, got)
		}
	}
}
