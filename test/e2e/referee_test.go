package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

// twoMachines have their router as the referee.
type twoMachines struct {
	*lab.Cluster
	t       *testing.T
	referee *lab.Host
	watch   *lab.Watch // it fails the test on two holders
}

func newTwoMachines(t *testing.T, vip netip.Addr, keys string, options lab.ClusterOptions) *twoMachines {
	t.Parallel()
	options.Nodes = 2
	options.Config = fmt.Sprintf(`failover = "1500ms"
[vip.web]
addresses = ["%v"]
on_acquire = ["sh", "-c", "echo $VIPD_TERM >>acquired"]
%s`, vip, keys)
	p := &twoMachines{Cluster: lab.NewCluster(t, options), t: t}
	p.referee, p.watch = p.AddGateway(), p.Client.Watch(vip)
	return p
}

// whole starts what is not running, and returns the holder once the records name it and the referee is not needed.
func (p *twoMachines) whole() (holder, standby *lab.Node) {
	p.t.Helper()
	p.Up()
	for _, n := range p.Nodes {
		n.WaitVIP("web", "the quorum's guarantee", func(v api.VIP) bool { return v.Served && v.Guarantee == api.ByQuorum && v.Standby != "" })
	}
	holder = p.Settle("web")
	p.watch.WaitFor(holder.Name)
	return holder, p.Others(holder)[0]
}

// alone waits until a node holds by the referee's word, and says so.
func (p *twoMachines) alone(n *lab.Node) {
	p.t.Helper()
	p.watch.WaitFor(n.Name)
	n.WaitVIP("web", "the referee's guarantee", func(v api.VIP) bool { return v.Served && v.Holder == n.Name && v.Guarantee == api.ByReferee })
	expectCtl(p.t, n, 0, "status", "only the referee vouches for web")
}

func noWarnings(s *api.Status) error {
	if len(s.Warnings) > 0 {
		return fmt.Errorf("it warns %+v", s.Warnings)
	}
	return nil
}

func TestEitherOfTwoMachinesCanFail(t *testing.T) {
	t.Parallel()
	nothing := func() {}
	for name, strike := range map[string]func(*lab.Node) (heal func()){
		"power loss": func(n *lab.Node) func() { n.PowerOff(); return nothing },
		"kill":       func(n *lab.Node) func() { n.Daemon.Kill(); return nothing },
		"stop":       func(n *lab.Node) func() { n.Daemon.Stop(); return nothing },
		"unplugged":  func(n *lab.Node) func() { n.Eth0().Unplug(); return n.Eth0().Plug },
		"freeze": func(n *lab.Node) func() {
			n.Daemon.Signal(syscall.SIGSTOP)
			return func() { n.Daemon.Signal(syscall.SIGCONT) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			vip, keys := lab.NetA.IP4(100), `referee = "gateway"`
			switch name {
			case "kill":
				vip, keys = lab.NetA.IP6(100), `referee = "2001:db8::254"`
			case "freeze":
				keys = "referee = \"192.0.2.254\"\nvirtual_mac = true"
			}
			p := newTwoMachines(t, vip, keys, lab.ClusterOptions{Embedded: 2})
			first, second := p.whole()
			if out := first.MustCtl("status"); strings.Contains(out, "!") || !strings.Contains(out, "in reserve") {
				t.Errorf("a sound pair says:\n%s", out)
			}
			second.WriteFile("acquired", "")

			t.Log("the holder fails")
			heal := strike(first)
			p.alone(second)
			p.watch.Reset()
			heal()
			if holder, _ := p.whole(); holder != second {
				t.Fatal("the records caught up with a move")
			}

			t.Log("the standby fails")
			heal = strike(first)
			p.alone(second)
			heal()
			p.whole()
			p.watch.ExpectUndisturbed()
			v, _ := second.Status().FindVIP("web")
			awaitHostFile(t, second.Host, "acquired", fmt.Sprintln(v.Term))
		})
	}
}

func TestASurvivorRestartsAndBootsAlone(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2})
	survivor, dead := p.whole()
	dead.PowerOff()
	p.alone(survivor)
	for _, end := range []func(){func() { survivor.Daemon.Stop() }, func() { survivor.PowerOff(); survivor.PowerOn() }} {
		end()
		p.watch.WaitSilence()
		survivor.WriteFile("acquired", "")
		survivor.Launch()
		p.alone(survivor)
	}
	p.watch.Reset()
	p.whole()
	p.watch.ExpectUndisturbed()
	awaitHostFile(t, survivor.Host, "acquired", `[2-9]\n`) // catching up runs no hook
	expectCtl(t, dead, 0, "history", "refereed")
}

// The standby has promised for the restart's 5 s, and boots with no etcd to remind it.
func TestAHolderThatIsCutOffAfterARestartLetsGoBeforeTheOtherBoots(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2})
	first, second := p.whole()
	first.Start(first.Program("vipctl"), "--socket", first.Socket(), "restart")
	first.Daemon.WaitOutput("msg=restarting")
	second.Daemon.Kill()
	first.Daemon.WaitOutput("restarted in place")
	heal := p.Cut(first.Host)
	second.Launch()
	p.watch.WaitFor(second.Name)
	heal()
	p.whole()
}

func TestADeadRefereeAloneChangesNothing(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2})
	first, second := p.whole()
	p.watch.Reset()
	p.referee.PowerOff()
	for _, n := range p.Nodes {
		n.WaitWarning(diag.RefereeSilent)
		mustRestartInPlace(t, n)
	}
	p.watch.ExpectUndisturbed()
	waitEligible(first, "web", second.Name)
	expectCtl(t, first, 0, "move web")
	p.watch.WaitFor(second.Name)

	t.Log("with the holder dead too, it takes an operator")
	second.PowerOff()
	first.WaitVIP("web", "no holder", func(v api.VIP) bool { return !v.Served && strings.Contains(v.Reason, "referee does not answer") })
	expectCtl(t, first, 0, "takeover --force web")
	p.watch.WaitFor(first.Name)
	first.WaitVIP("web", "no guarantee", func(v api.VIP) bool { return v.Served && v.Guarantee == "" })
}

// A drain cannot be ended without etcd.
func TestADrainedSurvivorTakesOverOnlyWhenTold(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2})
	dead, survivor := p.whole()
	survivor.MustCtl("drain")
	dead.PowerOff()
	for _, restart := range []func(){func() {}, func() { survivor.Daemon.Stop(); survivor.Launch() }} {
		restart()
		p.watch.WaitSilence()
		survivor.WaitWarning(diag.EtcdUnreachable)
		survivor.WaitVIP("web", "the drain as the reason", func(v api.VIP) bool { return !v.Served && strings.Contains(v.Reason, "drained") })
		expectCtl(t, survivor, 0, "takeover --force web")
		p.alone(survivor)
	}
	p.Up()
	p.watch.WaitFor(dead.Name)
}

func TestTwoThatReachTheRefereeAndNotEachOther(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2, TwoNetworks: true})
	first, second := p.whole()
	p.watch.Reset()

	t.Log("while the beats and etcd work, a cut on the VIP's link is only a warning")
	heal := p.Isolate(first.Eth0(), second.Eth0())
	second.WaitWarning(diag.ClaimsUnheard)
	heal()
	second.WaitStatus("no warning", noWarnings)

	t.Log("while the VIP's link is whole, a cut between them changes nothing")
	mend := p.Isolate(first.Links()[1], second.Links()[1])
	p.alone(first)
	second.WaitVIP("web", "the other's claim", func(v api.VIP) bool { return v.Served && v.Holder == first.Name && v.Guarantee == api.ByReferee })
	p.watch.ExpectUndisturbed()

	t.Log("the stated limit, which ends when the link is whole again")
	p.watch.Stop()
	heal = p.Isolate(first.Eth0(), second.Eth0())
	second.WaitVIP("web", "a second holder", func(v api.VIP) bool { return v.State == api.Holding })
	heal()
	second.Daemon.WaitOutput("prevails")
	p.watch = p.Client.Watch(lab.NetA.IP4(100))
	p.watch.WaitFor(first.Name)
	mend()
	if holder, _ := p.whole(); holder != first {
		t.Error("it has moved")
	}
}

func TestEtcdDoesNotGrantAVIPBehindTheRefereesBack(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), "referee = \"gateway\"\nnodes = [\"lb1\", \"lb2\"]", lab.ClusterOptions{TwoNetworks: true})
	first, second := p.whole()
	p.watch.Reset()
	heal := first.Links()[1].Kill(lab.BothWays)
	p.alone(first)
	second.WaitVIP("web", "the same word from the standby", func(v api.VIP) bool { return v.Served && v.Guarantee == api.ByReferee })
	second.WaitWarning(diag.NodeDown)
	p.watch.ExpectUndisturbed()

	first.PowerOff()
	heal()
	p.alone(second)
	second.WaitVIP("web", "a record of the move", func(v api.VIP) bool { return v.From == first.Name })
}
