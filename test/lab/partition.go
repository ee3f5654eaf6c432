package lab

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Flow picks out packets to lose.
type Flow struct {
	From, To []*Host // nil: any host
	Port     int     // TCP or UDP, at either end; 0: all traffic, ARP too
	Percent  int     // how many are lost, at random; 0: all
}

// Drop loses the flows' packets until heal is called. The switches do it, so
// nothing that happens in a host, not even a power loss, heals it.
func (l *Lab) Drop(flows ...Flow) (heal func()) {
	l.t.Helper()
	var rules strings.Builder
	for _, f := range flows {
		rules.WriteString(f.rules())
	}
	return l.filter(rules.String())
}

// Lose loses a share of the packets that the hosts send to each other.
func Lose(percent int, hosts ...*Host) (heal func()) {
	if percent == 0 {
		return func() {}
	}
	return hosts[0].lab.Drop(Flow{From: hosts, To: hosts, Percent: percent})
}

// Direction is which way a dead port loses frames.
type Direction uint8

// The directions, as the host sees them.
const (
	Inbound Direction = 1 << iota
	Outbound
	BothWays = Inbound | Outbound
)

// Kill has the link's switch port keep its carrier and pass nothing, until heal is called.
func (k *Link) Kill(lost Direction) (heal func()) {
	k.host.lab.t.Helper()
	var rules string
	if lost&Inbound != 0 {
		rules += fmt.Sprintf("oifname %q drop\n", k.port)
	}
	if lost&Outbound != 0 {
		rules += fmt.Sprintf("iifname %q drop\n", k.port)
	}
	return k.host.lab.filter(rules)
}

// Kill has the whole switch pass nothing, with every carrier kept.
func (s *Segment) Kill() (heal func()) {
	s.lab.t.Helper()
	var links []*Link
	for _, h := range s.lab.Hosts() {
		links = append(links, slices.DeleteFunc(h.Links(), func(k *Link) bool { return k.Segment != s })...)
	}
	return s.lab.Isolate(links...)
}

// Isolate keeps the links' ports from seeing each other, as a private VLAN does.
func (l *Lab) Isolate(links ...*Link) (heal func()) {
	l.t.Helper()
	var ports []string
	for _, k := range links {
		ports = append(ports, strconv.Quote(k.port))
	}
	return l.filter(fmt.Sprintf("iifname {%[1]s} oifname {%[1]s} drop\n", strings.Join(ports, ", ")))
}

func (l *Lab) filter(rules string) (heal func()) {
	l.t.Helper()
	table := fmt.Sprint("bridge fault", l.next())
	l.hub.Run("nft", fmt.Sprintf(
		"table %s {\nchain forward {\ntype filter hook forward priority 0;\n%s}\n}", table, rules))
	return func() {
		l.t.Helper()
		l.hub.Run("nft", "delete table "+table)
	}
}

// Cut parts a host from the others, both ways; with no others, from everybody.
func (l *Lab) Cut(h *Host, others ...*Host) (heal func()) {
	l.t.Helper()
	return l.CutPort(0, h, others...)
}

// CutPort is Cut for one TCP and UDP port.
func (l *Lab) CutPort(port int, h *Host, others ...*Host) (heal func()) {
	l.t.Helper()
	return l.Drop(Flow{From: []*Host{h}, To: others, Port: port}, Flow{From: others, To: []*Host{h}, Port: port})
}

// CutOneWay loses what a host sends to the others, but not what they send to it.
func (l *Lab) CutOneWay(from *Host, to ...*Host) (heal func()) {
	l.t.Helper()
	return l.Drop(Flow{From: []*Host{from}, To: to})
}

// rules matches by switch port, and by address for hosts that a router parts.
// A packet that is spared leaves the chain, so it is diced only once a switch.
func (f Flow) rules() string {
	port := func(k *Link) string { return `"` + k.port + `"` }
	matches := []string{match("iifname", f.From, port) + match("oifname", f.To, port)}
	if f.From != nil && f.To != nil {
		ip4 := func(k *Link) string { return k.IP4.String() }
		ip6 := func(k *Link) string { return k.IP6.String() }
		if addressed(f.From) && addressed(f.To) {
			matches = append(matches,
				match("ip saddr", f.From, ip4)+match("ip daddr", f.To, ip4),
				match("ip6 saddr", f.From, ip6)+match("ip6 daddr", f.To, ip6))
		}
	}
	ports := []string{""}
	if f.Port != 0 {
		ports = []string{
			fmt.Sprintf("meta l4proto {tcp, udp} th sport %d ", f.Port),
			fmt.Sprintf("meta l4proto {tcp, udp} th dport %d ", f.Port),
		}
	}
	verdict := "drop"
	if f.Percent > 0 && f.Percent < 100 {
		verdict = fmt.Sprintf("numgen random mod 100 vmap {0-%d: drop, %d-99: accept}", f.Percent-1, f.Percent)
	}
	var rules strings.Builder
	for _, m := range matches {
		for _, p := range ports {
			rules.WriteString(m + p + verdict + "\n")
		}
	}
	return rules.String()
}

func addressed(hosts []*Host) bool {
	for _, h := range hosts {
		for _, link := range h.Links() {
			if !link.IP4.IsValid() {
				return false
			}
		}
	}
	return true
}

func match(field string, hosts []*Host, value func(*Link) string) string {
	if len(hosts) == 0 {
		return ""
	}
	var values []string
	for _, h := range hosts {
		for _, link := range h.Links() {
			values = append(values, value(link))
		}
	}
	return field + " {" + strings.Join(values, ", ") + "} "
}
