package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// Each pattern is played twice, to keepalived on its file and to vipd on the import of
// that. After every step both must have the same holders, and have made the same calls.
//
//	client   gateway        NetA, eth0
//	  ├─────────┼──────┐
//	 lb1       lb2    etcd
//	  └─────────┘           NetB, eth1
func TestImportDoesAsKeepalivedDoes(t *testing.T) {
	t.Parallel()
	for _, p := range patterns {
		for _, program := range []string{"keepalived", "vipd"} {
			t.Run(p.name+"/"+program, func(t *testing.T) {
				t.Parallel()
				newPair(t, p, program).play()
			})
		}
	}
}

// A pattern is a keepalived.conf for lb1 and lb2, and a story.
type pattern struct {
	name, conf string
	// marks are shell commands that succeed on the holder of the first address, and on no other node.
	marks []string
	steps []step
	// differences has vipd's calls, by the name of the step, where docs/migrating.md says that they are not keepalived's.
	differences map[string]string
}

type step struct {
	action
	// holders has a word for each address from 192.0.2.100 on: a node, or "nobody".
	holders string
	// calls are the new mails and calls of ./tell, as in "lb1 its arguments; lb2 others". keepalived
	// runs scripts side by side, so their order within a step does not count.
	calls string
}

type action struct {
	name string
	do   func(*pair)
}

// stillFor outlasts a check's interval and VRRP's timeout, to show that a step moves nothing.
const stillFor = 4 * time.Second

type pair struct {
	*lab.Cluster
	pattern
	t       *testing.T
	program string
	daemons map[string]*lab.Process
	gateway *lab.Host
	service *lab.Process
	heal    func()
	watches []*lab.Watch
	told    []string
}

func newPair(t *testing.T, pat pattern, program string) *pair {
	p := &pair{pattern: pat, t: t, program: program, daemons: map[string]*lab.Process{}}
	p.Cluster = lab.NewCluster(t, lab.ClusterOptions{Nodes: 2, EtcdKeys: `ttl = "3s"`})
	p.gateway = p.AddGateway()
	inside := p.Segment(lab.NetB)
	for i, n := range p.Nodes {
		inside.Attach(n.Host, i+1)
		n.WriteFile("tell", logsArguments)
		n.WriteFile("healthy", "#!/bin/sh\n! test -e sick && test ${1:-"+n.Name+"} = "+n.Name+"\n") // any argument must be its own name
		n.WriteFile("stopper", "#!/bin/sh\nPATH=.:$PATH\n./healthy || systemctl stop keepalived\n")
		n.WriteFile("systemctl", "#!/bin/sh\nkill $(cat pid)\n")
		n.WriteFile("keepalived.conf", conventions+strings.ReplaceAll(p.conf, "SERVICE", p.serviceName()))
	}
	if strings.Contains(p.conf, "smtp_server") {
		p.TakeMail(p.gateway)
	}
	if program == "vipd" {
		p.ImportKeepalived(p.Nodes...)
	}
	if strings.Contains(p.conf, "virtual_ipaddress") {
		for i := range strings.Fields(p.steps[0].holders) {
			p.watches = append(p.watches, p.Client.Watch(lab.NetA.IP4(100+i)))
			if program == "keepalived" { // it preempts first, and the master hears of it afterwards
				p.watches[i].AllowOverlaps()
			}
		}
	}
	return p
}

// serviceName is a process's name that no other lab has, since all see each other's.
func (p *pair) serviceName() string { return "svc-" + p.program }

func (p *pair) play() {
	for i, s := range p.steps {
		p.t.Log(s.name)
		s.do(p)
		if own, ok := p.differences[s.name]; ok && p.program == "vipd" {
			s.calls = own
		}
		if s.calls != "" {
			p.told = append(p.told, strings.Split(s.calls, "; ")...)
			slices.Sort(p.told)
		}
		holders := strings.Fields(s.holders)
		agrees := func() error { return p.compare(holders) }
		lab.Eventually(p.t, "the outcome of: "+s.name, agrees)
		for i, w := range p.watches {
			if holders[i] == "nobody" {
				w.WaitSilence()
			} else {
				w.WaitFor(holders[i])
			}
		}
		if i > 0 && s.holders == p.steps[i-1].holders && s.calls == "" {
			lab.Consistently(p.t, "no change after: "+s.name, stillFor, agrees)
		}
	}
}

func (p *pair) compare(holders []string) error {
	var told []string
	for _, n := range p.Nodes {
		for _, call := range calls(n.Host) {
			told = append(told, n.Name+" "+call)
		}
	}
	if slices.Sort(told); !slices.Equal(told, p.told) {
		return fmt.Errorf("the calls are\n%q, not\n%q", told, p.told)
	}
	for _, n := range p.Nodes {
		if !n.Powered() {
			continue
		}
		for i := range p.watches {
			if has := n.HasAddress(lab.NetA.IP4(100 + i)); has != (holders[i] == n.Name) {
				return fmt.Errorf("whether %s has %s: %t", n, lab.NetA.IP4(100+i), has)
			}
		}
		for _, mark := range p.marks {
			if r := n.Try("sh", "-c", mark); (r.Code == 0) != (holders[0] == n.Name) {
				return fmt.Errorf("on %s: %s", n, r)
			}
		}
	}
	return nil
}

func onNode(what, name string, do func(*pair, *lab.Node)) action {
	return action{name + " " + what, func(p *pair) { do(p, p.Node(name)) }}
}

func starts(name string) action {
	return onNode("starts", name, func(p *pair, n *lab.Node) {
		if p.program == "keepalived" {
			p.daemons[name] = n.StartKeepalived()
			p.daemons[name].WaitOutput("Startup complete")
			return
		}
		n.Up()
		p.daemons[name] = n.Daemon
		if len(p.daemons) == len(p.Nodes) {
			p.Up()
		}
	})
}

func stops(name string) action {
	return onNode("stops", name, func(p *pair, _ *lab.Node) {
		p.daemons[name].Stop()
		delete(p.daemons, name)
	})
}

func losesPower(name string) action {
	return onNode("loses power", name, func(_ *pair, n *lab.Node) { n.PowerOff() })
}

func sickens(name string) action {
	return onNode("fails its check", name, func(_ *pair, n *lab.Node) { n.WriteFile("sick", "1\n") })
}

func recovers(name string) action {
	return onNode("recovers", name, func(p *pair, n *lab.Node) {
		if err := os.Remove(n.Path("sick")); err != nil {
			p.t.Fatal(err)
		}
	})
}

// isBroughtBack is what an operator does for a node whose check has stopped keepalived.
func isBroughtBack(name string) action {
	return onNode("is brought back", name, func(p *pair, n *lab.Node) {
		if p.program == "keepalived" {
			starts(name).do(p)
		} else {
			n.Run("rm", "gave-up")
		}
	})
}

func losesEth1(name string) action {
	return onNode("loses eth1", name, func(_ *pair, n *lab.Node) { n.Links()[1].Unplug() })
}

func regainsEth1(name string) action {
	return onNode("regains eth1", name, func(_ *pair, n *lab.Node) { n.Links()[1].Plug() })
}

func losesGateway(name string) action {
	return onNode("loses the gateway's pings", name, func(p *pair, n *lab.Node) { p.heal = p.Cut(n.Host, p.gateway) })
}

var (
	gatewayReturns = action{"the gateway returns", func(p *pair) { p.heal() }}
	serviceStarts  = action{"the service starts", func(p *pair) {
		p.Client.Run("ln", "-sf", "/bin/sleep", p.serviceName())
		p.service = p.Client.Start(p.Client.Path(p.serviceName()), "600")
	}}
	serviceDies = action{"the service dies", func(p *pair) { p.service.Kill() }}
)
