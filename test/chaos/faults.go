package main

import (
	"fmt"
	"math/rand/v2"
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
	p := s.node.Start(lab.Binary(s.t, "vipctl"), append([]string{"--socket", s.node.Socket(), "--timeout", "3s"}, args...)...)
	return func() { p.Wait() }
}

const flushFault = "ruleset flushed"

var faults = []fault{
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
	{"dead port", anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.BothWays) }},
	{"dead port inbound", anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.Inbound) }},
	{"dead port outbound", anywhere, func(s strike) func() { return s.node.Eth0().Kill(lab.Outbound) }},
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
	{"reload", aNode, func(s strike) func() {
		s.node.Configure(s.TOML(s.config(pick(s.rand, []time.Duration{failover, failover * 2 / 3}))))
		s.node.Daemon.Signal(syscall.SIGHUP)
		return nil
	}},
	{"move", aNode, func(s strike) func() { return s.ctl("move", pick(s.rand, s.vips).name) }},
	{"drain", aNode, func(s strike) func() {
		wait := s.ctl("drain")
		return func() {
			wait()
			lab.Eventually(s.t, "resuming", func() error { return s.node.Ctl("resume").Err() })
		}
	}},
}
