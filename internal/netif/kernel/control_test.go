package kernel_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
	"github.com/vipd-project/vipd/test/netiftest"
)

func TestMain(m *testing.M) {
	lab.Enter()
	m.Run()
}

// A pad is a table whose commands add a number to a set and delete it.
type pad struct {
	*netiftest.Bench
	*kernel.Remote
	nft      *kernel.NFT
	set      *nftables.Set
	add, del kernel.Code
}

func forEachFamily(t *testing.T, test func(*testing.T, *pad)) {
	t.Parallel()
	for name, family := range map[string]nftables.TableFamily{"inet": nftables.TableFamilyINet, "arp": nftables.TableFamilyARP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &pad{Bench: netiftest.NewBench(t)}
			p.nft = netiftest.In(p.Host, kernel.OpenNFT)
			control := netiftest.In(p.Host, func() (*kernel.Control, error) { return kernel.OpenControl(p.nft) })
			t.Cleanup(func() { _, _ = control.Close(), p.nft.Close() })
			table := &nftables.Table{Name: "pad", Family: family}
			p.nft.AddTable(table)
			p.Remote, p.set = control.Install(table), kernel.TimerSet(table, "numbers")
			p.nft.AddSet(p.set)
			p.add, p.del = p.Define(kernel.Argument(4), kernel.Add(p.set)), p.Define(kernel.Argument(4), kernel.Delete(p.set))
			p.Listen()
			testkit.Must(t, p.nft.Commit())
			test(t, p)
		})
	}
}

func (p *pad) has(number int) bool {
	has, err := p.nft.Has(p.set, kernel.TimerKey(number))
	testkit.Must(p.T, err)
	return has[0]
}

func TestCommandsThatAreLostOrRepeatedAreObeyedOnceInOrder(t *testing.T) {
	forEachFamily(t, func(t *testing.T, p *pad) {
		p.Host.Run("nft", `add table netdev trouble; add chain netdev trouble lo { type filter hook ingress device lo priority 0; }
			add rule netdev trouble lo numgen inc mod 29 0 drop
			add rule netdev trouble lo numgen inc mod 7 0 dup to lo`)
		var commands []kernel.Command
		for i := range 100 {
			commands = append(commands, kernel.Command{Code: p.add, Argument: kernel.TimerKey(i)}, kernel.Command{Code: p.del, Argument: kernel.TimerKey(i - i%2*1000)})
		}
		testkit.Must(t, p.Do(commands...))
		for i := range 100 {
			if p.has(i) != (i%2 == 1) {
				t.Errorf("the set has %d: %t", i, p.has(i))
			}
		}
	})
}

func TestALateReplyAnswersNoOtherQuestion(t *testing.T) {
	forEachFamily(t, func(t *testing.T, p *pad) {
		testkit.Must(t, p.Do(kernel.Command{Code: p.add, Argument: kernel.TimerKey(1)}))
		testkit.Must(t, p.nft.RepeatUnread())
		if p.has(2) || !p.has(1) {
			t.Error("it took the reply to an earlier question")
		}
	})
}

func TestACommandThatCannotBeObeyedSaysWhy(t *testing.T) {
	forEachFamily(t, func(t *testing.T, p *pad) {
		for _, c := range []struct{ damage, want string }{
			{"ip link set lo down", "lo is down"},
			{"ip link set lo up", ""},
			{"nft flush ruleset", "another program"},
		} {
			words := strings.Fields(c.damage)
			p.Host.Run(words[0], words[1:]...)
			err := p.Do(kernel.Command{Code: p.add, Argument: kernel.TimerKey(1)})
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("after %s: %v", c.damage, err)
			}
		}
	})
}

// The packets are right in every byte, as they could be from a saved ruleset that anyone may read.
func TestOnlyAMarkedPacketOnLoopbackIsACommand(t *testing.T) {
	forEachFamily(t, func(t *testing.T, p *pad) {
		command := kernel.Command{Code: p.add, Argument: kernel.TimerKey(1)}
		p.Host.Run("nft", `add table netdev theirs; add chain netdev theirs eth0 { type filter hook ingress device eth0 priority 0; }`)
		p.Host.Run("nft", "add rule netdev theirs eth0 meta mark set", p.MarkText())
		p.Client.Must(func() error { return p.Forge(command, "eth0", p.Host.Eth0().MAC, false) })
		p.Host.Must(func() error { return p.Forge(command, "lo", nil, false) })
		probe := p.UDP(p.Host, netip.AddrPort{})
		_, _ = p.UDP(p.Client, netip.AddrPort{}).WriteToUDPAddrPort(nil, netip.AddrPortFrom(p.Host.IP4(), netiftest.PortOf(probe)))
		_ = probe.SetReadDeadline(time.Now().Add(lab.Patience))
		if _, err := probe.Read(nil); err != nil || p.has(1) {
			t.Fatalf("obeyed: %t; the datagram after them: %v", p.has(1), err)
		}
		p.Host.Must(func() error { return p.Forge(command, "lo", nil, true) })
		lab.Eventually(t, "the same packet is obeyed with the mark", func() error { return netiftest.Is(p.has(1), "not obeyed") })
	})
}
