package keepalived

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
)

// pairUp gives a referee to the VIPs of two nodes, which then need no third machine. It
// returns the [etcd] table's keys, or "" if the nodes are no such pair.
func pairUp(doc *document, nodes []*node, found notes) string {
	lacking := func(t *table) bool { return t.get("addresses") == nil || len(rank(nodes, t.name)) != 2 }
	vips := slices.DeleteFunc(slices.Clone(doc.tables), func(t *table) bool { return t.section != "vip" || t.dropped })
	if len(nodes) != 2 || len(vips) == 0 || len(vips) > config.MaxRefereed || slices.ContainsFunc(vips, lacking) {
		return ""
	}
	for _, t := range vips {
		t.set(t.place, "referee", `"gateway" # the link's router; if it has none, name another host there that always answers`)
		if doubt := doubtGateway(t, vips); doubt != "" {
			found.note(t.place, `referee = "gateway" needs a default route by %s on both nodes, but %s. Without one, status warns referee-silent `+
				`and the VIP does not leave a dead holder: set referee to the address of a switch or host on that link that always answers`, t.addresses[0].link, doubt)
		}
	}
	const keys = `%smembers = { %s = "%v", %s = "%v" }
%[1]ssecret_file = "secret" # the same on both; run "vipd init" on one, and copy it`
	a, b := unicastAddress(nodes[0], nodes[1]), unicastAddress(nodes[1], nodes[0])
	first, second := config.QuoteKey(nodes[0].name), config.QuoteKey(nodes[1].name)
	if a.IsValid() && b.IsValid() && a != b {
		vips[0].namesNodes = true
		return fmt.Sprintf(keys, "", first, a, second, b)
	}
	return "# FILL IN: until these lines have the two hosts' addresses, each stands alone and nothing fails over.\n" +
		fmt.Sprintf(keys, "#", first, "192.0.2.1", second, "192.0.2.2")
}

var (
	overlay      = regexp.MustCompile(`^(vxlan|geneve|gre|tap|tun|wg|zt|virbr|docker|dummy)`)
	defaultRoute = regexp.MustCompile(`to = "(default|0\.0\.0\.0/0|::/0)"`)
)

// doubtGateway returns why the link of t's first address, where the referee is asked, may have no default route, or "".
func doubtGateway(t *table, vips []*table) string {
	first := t.addresses[0]
	elsewhere := func(a address) bool { return a.link != first.link }
	switch {
	case slices.ContainsFunc(t.get("routes").sortedTexts(), defaultRoute.MatchString):
		return "the default route comes and goes with the VIP"
	case slices.ContainsFunc(vips, func(other *table) bool { return slices.ContainsFunc(other.addresses, elsewhere) }):
		return "the pair has addresses on several links, of which usually one has it"
	case overlay.MatchString(first.link):
		return "a link of that kind seldom has one"
	}
	for _, a := range t.addresses {
		if likeRouter(a) {
			return a.addr.String() + " looks like the router's own address"
		}
	}
	return ""
}

// likeRouter reports whether a is the first or last host of its subnet, which is guessed if a has none.
func likeRouter(a address) bool {
	subnet, err := netip.ParsePrefix(a.text)
	if err != nil || subnet.IsSingleIP() {
		if subnet = netip.PrefixFrom(a.addr, 64); a.addr.Is4() {
			subnet = netip.PrefixFrom(a.addr, 24)
		}
	}
	return a.addr.Prev() == subnet.Masked().Addr() || !subnet.Contains(a.addr.Next().Next())
}

// unicastAddress returns where the other node sends this one its adverts, if the files say.
func unicastAddress(n, other *node) netip.Addr {
	var texts []string
	for _, instance := range other.root.all("vrrp_instance") {
		// Some files list both nodes, and are the same on each.
		if peers := instance.last("unicast_peer"); peers != nil && len(peers.block) == 1 {
			texts = append(texts, peers.block[0].keyword())
		}
	}
	for _, instance := range n.root.all("vrrp_instance") {
		texts = append(texts, instance.last("unicast_src_ip").arg(0))
	}
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil && addr.IsGlobalUnicast() {
			return addr
		}
	}
	return netip.Addr{}
}
