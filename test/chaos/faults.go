package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

// target is what a fault happens to. One round has one fault for each at most.
type target int

const (
	aNode    target = iota
	aMortal         // a node other than the elder
	theEtcd         // as a whole
	anywhere        // the network
)

// fault is one kind of trouble. Its start returns the way to end it, if it lasts.
type fault struct {
	name   string
	target target
	start  func(s strike) (end func())
}

// strike is one occurrence of a fault.
type strike struct {
	*cluster
	rand    *rand.Rand
	node    *lab.Node
	noFence bool
}

func (s strike) other() *lab.Node { return pick(s.rand, s.Others(s.node)) }

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (s strike) flushRuleset() { s.node.Run("nft", "flush ruleset") }

// ctl runs a command that other faults may rightly make fail, and does not wait for it.
func (s strike) ctl(args ...string) (wait func()) {
	p := s.node.Start(s.node.Program("vipctl"), append([]string{"--socket", s.node.Socket(), "--timeout", "3s"}, args...)...)
	return func() { p.Wait() }
}

// These take the fence away for a moment.
const flushFault, loadFault = "ruleset flushed", "firewall reloaded"

const deadPortFault = "dead port"

// menu returns the faults that the cluster must stand. A pair is spared what parts
// its machines from each other and not from the referee, as its manual says.
func (c *cluster) menu() []fault {
	if c.shape == pair {
		return slices.Concat(nodeFaults, pairFaults)
	}
	return slices.Concat(nodeFaults, clusterFaults)
}

var pairFaults = []fault{
	{"management cut", anywhere, func(s strike) func() { return s.node.Links()[1].Kill(lab.BothWays) }},
	{"unplugged", anywhere, func(s strike) func() { return s.Cut(s.node.Host) }},
	{"referee dead", anywhere, func(s strike) func() { return s.Cut(s.referee) }},
}

var nodeFaults = []fault{
	{"kill -9", aMortal, func(s strike) func() {
		s.node.Daemon.Kill()
		if s.noFence {
			s.flushRuleset()
		}
		return s.node.Up
	}},
	{"SIGTERM", aMortal, func(s strike) func() {
		s.node.Daemon.Signal(syscall.SIGTERM)
		return func() {
			if code := s.node.Daemon.Wait(); code != 0 {
				s.t.Errorf("%s exited with %d on SIGTERM", s.node, code)
			}
			s.node.Up()
		}
	}},
	{"power loss", aMortal, func(s strike) func() {
		s.node.PowerOff()
		return s.node.Up
	}},
	{"freeze", aNode, func(s strike) func() {
		s.node.Daemon.Signal(syscall.SIGSTOP)
		return func() { s.node.Daemon.Signal(syscall.SIGCONT) }
	}},
	{"restart in place", aMortal, func(s strike) func() {
		wait := s.ctl("restart") // which the first release does not know
		return func() { wait(); s.node.Status() }
	}},
	{deadPortFault, anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.BothWays) }},
	{"slow disk", theEtcd, func(s strike) func() {
		return pick(s.rand, s.etcdHosts()).SlowDisk(pick(s.rand, []time.Duration{200 * time.Millisecond, lab.Stalled}))
	}},
	{"slow disks", theEtcd, func(s strike) func() { return s.SlowDisks(time.Duration(20+s.rand.IntN(200)) * time.Millisecond) }},
	{loadFault, aNode, func(s strike) func() {
		saved := s.node.WriteFile("saved.nft", "flush ruleset\n"+s.node.Run("nft", "list", "ruleset"))
		if r := s.node.Try("nft", "-f", saved); r.Code != 0 && s.node.Programs == "" {
			s.t.Errorf("%s's saved ruleset does not load: %v", s.node, r)
		}
		return nil
	}},
	{flushFault, aNode, func(s strike) func() {
		s.flushRuleset()
		return nil
	}},
	{"addresses flushed", aNode, func(s strike) func() {
		for _, v := range s.vips {
			for _, addr := range v.addresses {
				s.node.Try("ip", "address", "del", fmt.Sprintf("%v/%d", addr, addr.BitLen()), "dev", "eth0")
			}
		}
		return nil
	}},
	{"move", aNode, func(s strike) func() { return s.ctl("move", pick(s.rand, s.vips).name) }},
	{"lingering move", aNode, func(s strike) func() {
		// The old holder lingers for as long as it has a connection.
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		conn, err := s.Client.Dial(ctx, "tcp", netip.AddrPortFrom(s.vips[0].addresses[0], lab.CallPort).String())
		wait := s.ctl("move", s.vips[0].name)
		return func() {
			if wait(); err == nil {
				_ = conn.Close()
			}
		}
	}},
	{"drain", aNode, func(s strike) func() {
		wait := s.ctl("drain")
		return func() {
			wait()
			lab.Eventually(s.t, "resuming", func() error { return s.node.Ctl("resume").Err() })
		}
	}},
}

var clusterFaults = []fault{
	// A cut parts hosts on both networks. A dead port is on the VIPs' link alone.
	{"cut from etcd", anywhere, func(s strike) func() { return s.Cut(s.node.Host, s.Etcd.Hosts()...) }},
	{"cut from peers", anywhere, func(s strike) func() { return s.Cut(s.node.Host, lab.HostsOf(s.Others(s.node)...)...) }},
	{"cut from both", anywhere, func(s strike) func() {
		return s.Cut(s.node.Host, append(lab.HostsOf(s.Others(s.node)...), s.Etcd.Hosts()...)...)
	}},
	{"cut outwards", anywhere, func(s strike) func() { return s.CutOneWay(s.node.Host, s.other().Host, s.other().Host) }},
	{"cut inwards", anywhere, func(s strike) func() {
		return s.Drop(lab.Flow{From: append(lab.HostsOf(s.Others(s.node)...), pick(s.rand, s.Etcd.Hosts())), To: []*lab.Host{s.node.Host}})
	}},
	{deadPortFault + " inbound", anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.Inbound) }},
	{deadPortFault + " outbound", anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.Outbound) }},
	{"packet loss", anywhere, func(s strike) func() {
		all := append(lab.HostsOf(s.Nodes...), s.Etcd.Hosts()...)
		return s.Drop(lab.Flow{From: all, To: lab.HostsOf(s.Nodes...), Percent: 5 + s.rand.IntN(40)})
	}},
	{"etcd leader killed", theEtcd, func(s strike) func() {
		s.Etcd.Leader().Daemon.Kill()
		return s.Etcd.Up
	}},
	{"etcd down", theEtcd, func(s strike) func() {
		s.Etcd.Kill()
		return s.Etcd.Up
	}},
	{"lease revoked", theEtcd, func(s strike) func() {
		members, _ := s.Etcd.Records("/vipd/default/member/" + s.node.Name)
		for _, m := range members {
			s.Etcd.Ctl("lease", "revoke", fmt.Sprintf("%x", m.Lease)) // it may just have lapsed
		}
		return nil
	}},
	{"reload", aNode, func(s strike) func() {
		s.configure(s.node, pick(s.rand, []time.Duration{failover, failover * 2 / 3}))
		s.node.Daemon.Signal(syscall.SIGHUP)
		return nil
	}},
}
