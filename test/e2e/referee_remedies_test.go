package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

func hostFile(t *testing.T, h *lab.Host, name string) string {
	t.Helper()
	data, err := os.ReadFile(h.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// wholeOn is whole, with the VIP on that node.
func (p *twoMachines) wholeOn(n *lab.Node) {
	p.t.Helper()
	lab.Eventually(p.t, "the VIP to be on "+n.Name, func() error {
		if holder, _ := p.whole(); holder == n {
			return nil
		}
		return n.Ctl("move", "web", n.Name).Err()
	})
	p.whole()
}

func TestEitherOfTwoMachinesIsReplaced(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2, EtcdKeys: `ttl = "3s"`})
	lb1, lb2 := p.Nodes[0], p.Nodes[1]
	p.wholeOn(lb1)
	lab.Eventually(t, "leave to stop", func() error { return lb2.Ctl("can-stop").Err() })
	p.watch.Reset()

	page := openRemedy(t, p.Cluster, "One of two members has failed")
	lb2.Daemon.Stop()
	if err := os.RemoveAll(lb2.Path("state")); err != nil {
		t.Fatal(err)
	}
	lb2.Up()
	awaitWords(lb2, string(diag.EtcdMemberStopped), `on the other member run "vipctl etcd recover --force"`)
	lb2.WaitVIP("web", "the other's claim", func(v api.VIP) bool { return v.Served && v.Holder == "lb1" })
	mustRefuse(t, lb1, "vipctl etcd recover --force", "etcd", "remove", "lb2")
	page.next()
	awaitEtcdMembers(t, lb1, "lb1 lb2")
	p.whole()

	page = openRemedy(t, p.Cluster, "One of two machines is gone for good")
	lb2.PowerOff()
	p.alone(lb1)
	page.next()
	lb3 := p.AddNode()
	lb3.Gateway(p.referee)
	p.Nodes = []*lab.Node{lb1, lb3}
	for _, n := range p.Nodes {
		n.WriteFile("vipd.toml", strings.Replace(hostFile(t, n.Host, "vipd.toml"), `lb2 = "192.0.2.2"`, `lb3 = "192.0.2.3"`, 1))
	}
	lb3.Up()
	page.next()
	awaitEtcdMembers(t, lb1, "lb1 lb3")
	p.whole()
	p.watch.ExpectUndisturbed()
	lb1.WaitStatus("no warning", noWarnings)

	lb1.PowerOff()
	p.alone(lb3)
}

func TestTheRefereeIsReplaced(t *testing.T) {
	p := newTwoMachines(t, lab.NetA.IP4(100), `referee = "gateway"`, lab.ClusterOptions{Embedded: 2})
	lb1, lb2, next := p.Nodes[0], p.Nodes[1], p.LAN.Host("printer", 253)
	p.wholeOn(lb2)
	p.watch.Reset()

	page := openRemedy(t, p.Cluster, "The referee is dead")
	p.referee.PowerOff()
	lb1.WaitWarning(diag.RefereeSilent)
	expectCtl(t, lb1, 1, "can-stop")
	page.next()
	lb1.WaitStatus("no warning", noWarnings)
	p.watch.ExpectUndisturbed()
	lb2.PowerOff()
	p.alone(lb1)

	t.Log("a survivor can be given another too")
	next.PowerOff()
	p.watch.WaitSilence()
	p.referee.PowerOn()
	lb1.WriteFile("vipd.toml", strings.Replace(hostFile(t, lb1.Host, "vipd.toml"), next.IP4().String(), p.referee.IP4().String(), 1))
	lb1.MustCtl("reload")
	p.alone(lb1)

	p.referee.PowerOff()
	p.watch.WaitSilence()
	page.next()
	p.watch.WaitFor("lb1")
}

func TestAStandbyWhoseFileLacksTheRefereeSaysSo(t *testing.T) {
	const nodes, referee = `nodes = ["lb1", "lb2"]`, "\nreferee = \"gateway\""
	p := newTwoMachines(t, lab.NetA.IP4(100), nodes+referee, lab.ClusterOptions{EtcdKeys: `ttl = "2s"`})
	holder, standby := p.whole()
	file := hostFile(t, standby.Host, "vipd.toml")
	standby.WriteFile("vipd.toml", strings.Replace(file, referee, "", 1))
	standby.MustCtl("reload")
	waitFinding(t, standby, "referee-missing", "cannot take over")

	holder.PowerOff()
	standby.WaitVIP("web", "the reason", func(v api.VIP) bool { return !v.Served && strings.Contains(v.Reason, "with a referee") })
	p.watch.WaitSilence()
	standby.WriteFile("vipd.toml", file)
	standby.MustCtl("reload")
	p.watch.WaitFor(standby.Name)
}
