package keepalived

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipd-project/vipd/internal/config"
)

// pairUp gives a referee to the VIPs of two nodes, which then need no third machine. It
// returns the [etcd] table's keys, or "" if the nodes are no such pair.
func pairUp(doc *document, nodes []*node) string {
	lacking := func(t *table) bool { return t.get("addresses") == nil || len(rank(nodes, t.name)) != 2 }
	vips := slices.DeleteFunc(slices.Clone(doc.tables), func(t *table) bool { return t.section != "vip" || t.dropped })
	if len(nodes) != 2 || len(vips) == 0 || len(vips) > config.MaxRefereed || slices.ContainsFunc(vips, lacking) {
		return ""
	}
	for _, t := range vips {
		t.set(t.place, "referee", `"gateway" # the link's router; if it has none, name another host there that always answers`)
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
