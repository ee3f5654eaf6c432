package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// ServicePrefix marks a name in require or want as a service's.
const ServicePrefix = "service."

var vipKind = tableOf([]key[VIP]{
	field("addresses", listOf("list of addresses or tables", addressKind, true), func(v *VIP) *[]Address { return &v.Addresses },
		"Each is an address, as in `\"192.0.2.100\"`, or a table that also names its link or label."),
	field("resolve", word("DNS name", parseResolve), func(v *VIP) *string { return &v.Resolve },
		"Takes the addresses from this name, and follows it."),
	field("dhcp", switchable(dhcpKind), func(v *VIP) **DHCP { return &v.DHCP },
		"Leases the address by DHCP on `interface`."),
	field("pool", nameKind, func(v *VIP) *string { return &v.Pool },
		"Claims a free address from this pool."),
	field("interface", linkKind, func(v *VIP) *string { return &v.Interface },
		"The link that carries the addresses.").unset("the link whose subnet has the address, else `lo` for `bgp` and `route`").with(perHost),
	field("label", addressLabelKind, func(v *VIP) *string { return &v.Label },
		"Labels the IPv4 addresses, as in `\"eth0:web\"`, for `ifconfig` and programs that look an address up by such a name.").with(perHost),
	field("virtual_mac", macOrTrueKind, func(v *VIP) *MAC { return &v.VirtualMAC },
		"A MAC that moves with the addresses, for clients that ignore gratuitous ARP. `true` derives one from the cluster's name, the VIP's, and its first address.").unset("the holder's own"),
	field("announce", announceKind, func(v *VIP) *[]Method { return &v.Announce },
		"How the network is told. `\"arp\"` includes neighbour advertisements for IPv6. An empty list tells nobody.").or("arp"),
	field("anycast", boolKind, func(v *VIP) *bool { return &v.Anycast },
		"Every fit node announces the addresses. There is no election, and etcd may be down.").or(false),
	field("bgp", inline(attributesKind), func(v *VIP) *RouteAttributes { return &v.BGP },
		"Attributes of the routes, for `announce = [\"bgp\"]`."),
	field("exec", inline(providerKind), func(v *VIP) *Provider { return &v.Exec },
		"A provider's commands, for `announce = [\"exec\"]`. They get the hooks' environment.").with(runsProgram),
	field("nodes", namesKind, func(v *VIP) *[]string { return &v.Nodes },
		"Who may hold the VIP.").unset("every node that has this table"),
	field("prefer", namesKind, func(v *VIP) *[]string { return &v.Prefer },
		"The order in which nodes are chosen.").unset("the fit node with the fewest VIPs"),
	field("preempt_after", preemptKind, func(v *VIP) **time.Duration { return &v.PreemptAfter },
		"Goes back to a preferred node that has been fit for this long, unless `vipctl move` placed the VIP.").unset("never"),
	field("avoid", namesKind, func(v *VIP) *[]string { return &v.Avoid },
		"Stays off, and moves off, the holders of these VIPs while another node is fit."),
	pairField("require", setOf("list of names", word("name", parseRequirement)), (*VIP).setRequired, (*VIP).Required,
		"Checks that a node must pass to hold the VIP. `\"service.NAME\"` passes while that service has `min_healthy` servers."),
	field("want", setOf("list of names", word("name", parseRequirement)), func(v *VIP) *[]string { return &v.Want },
		"Checks that rank nodes and rule none out; an earlier one counts for more than all later ones. The VIP moves to a node that does better, whatever `prefer` says."),
	field("on_conflict", oneOf(ConflictWait, ConflictTake, ConflictYield), func(v *VIP) *Conflict { return &v.OnConflict },
		"What a new holder does while another host answers for an address: waits until that host lets go, or answers as well. `\"yield\"` waits too, and also gives way to a host that comes later.").or("wait").with(addedLater),
	field("without_quorum", either("release", "keep"), func(v *VIP) *bool { return &v.KeepWithoutQuorum },
		"With `\"keep\"`, a holder that is cut off holds on until it knows of a successor, at the risk of two holders.").or("release"),
	field("referee", refereeKind, func(v *VIP) **Referee { return &v.Referee },
		"A host on the VIP's link that always answers ARP or neighbour discovery, or `\"gateway\"` for that link's router. With it, one of two machines holds the VIP while etcd is away.").unset("only etcd moves the VIP"),
	field("linger", lingerKind, func(v *VIP) *time.Duration { return &v.Linger },
		"A planned move then loses no packet, and open TCP connections have this long to finish on the old holder.").unset("a move resets them"),
	field("accept", convert(boolKind, not, not), func(v *VIP) *bool { return &v.OnlyRoutes },
		"With `false`, the holder answers ARP and forwards, but nothing on it receives or sends at the addresses.").or(true).with(perHost),
	field("snat_sources", setOf("list of networks", word("network", parseNetwork)), func(v *VIP) *[]netip.Prefix { return &v.SNATSources },
		"Traffic from these networks leaves the holder with the VIP on the outgoing link as its source."),
	field("routes", routesKind, func(v *VIP) *[]VIPRoute { return &v.Routes },
		"Routes that the holder has, as in `{ to = \"203.0.113.0/24\", via = \"192.0.2.254\" }`."),
	field("rules", rulesKind, func(v *VIP) *[]Rule { return &v.Rules },
		"Routing rules that the holder has, as in `{ from = \"192.0.2.100\", table = 100 }`."),
	field("before_announce", commandKind, func(v *VIP) *Command { return &v.BeforeAnnounce },
		"A hook that announcing waits for.").with(runsProgram | private),
	field("on_acquire", commandKind, func(v *VIP) *Command { return &v.OnAcquire },
		"A hook run after taking the VIP.").with(runsProgram | private),
	field("on_release", commandKind, func(v *VIP) *Command { return &v.OnRelease },
		"A hook run after giving the VIP up.").with(runsProgram | private),
	field("on_standby", commandKind, func(v *VIP) *Command { return &v.OnStandby },
		"A hook run when this node is healthy and does not hold the VIP: at start, after a fault, or after giving it up.").with(runsProgram | private),
	field("on_fault", commandKind, func(v *VIP) *Command { return &v.OnFault },
		"A hook run when this node becomes unfit for the VIP, whether or not it held it.").with(runsProgram | private),
	field("on_stop", commandKind, func(v *VIP) *Command { return &v.OnStop },
		"A hook run when vipd stops, whether or not it held the VIP.").with(runsProgram | private),
	field("hook_timeout", timeoutKind, func(v *VIP) *time.Duration { return &v.HookTimeout },
		"How long a hook may run.").or("10s"),
}, finishVIP)

var (
	timeoutKind = duration(10*time.Millisecond, time.Hour)

	addressKind = shorthand("address", inline(tableOf([]key[Address]{
		field("address", word("IP address", parseVIPAddress), func(a *Address) *netip.Prefix { return &a.Prefix },
			"The address. It is a /32 or /128 unless a length is given.").unset("required"),
		field("interface", linkKind, func(a *Address) *string { return &a.Interface },
			"The link for this address.").unset("the VIP's").with(perHost),
		field("label", addressLabelKind, func(a *Address) *string { return &a.Label },
			"The label for this address, which must be IPv4.").unset("the VIP's").with(perHost),
		field("virtual_mac", macKind, func(a *Address) *MAC { return &a.VirtualMAC },
			"The virtual MAC for this address.").unset("the VIP's"),
	}, func(v *value, a *Address) {
		if v.need("address"); a.Prefix.Addr().Is6() {
			v.forbid("is only for IPv4 addresses", "label")
		}
	})))

	dhcpKind = tableOf([]key[DHCP]{
		field("hostname", word("DNS name", parseDNSName), func(d *DHCP) *string { return &d.Hostname },
			"Sent to the server, for dynamic DNS."),
	}, nil)

	providerKind = tableOf([]key[Provider]{
		field("assign", commandKind, func(p *Provider) *Command { return &p.Assign },
			"Points the address at this node.").unset("required").with(private),
		field("verify", commandKind, func(p *Provider) *Command { return &p.Verify },
			"Exits 0 if the address points here and 1 if not, which assigns it again. Anything else means unknown.").with(private),
		field("interval", duration(10*time.Millisecond, day), func(p *Provider) *time.Duration { return &p.Interval },
			"The time between runs of `verify` or, without one, of `assign`.").or("1m"),
		field("timeout", timeoutKind, func(p *Provider) *time.Duration { return &p.Timeout },
			"How long either command may run.").or("10s"),
	}, func(v *value, _ *Provider) { v.need("assign") })

	methodKind   = oneOf(append(slices.Clone(Methods), "none")...)
	announceKind = then(setOf("list of "+methodKind.name, methodKind), func(v *value, methods []Method) []Method {
		if !slices.Contains(methods, "none") {
			return methods
		}
		if len(methods) > 1 {
			v.errorf(`"none" cannot go with other ways of announcing`)
		}
		return nil
	})

	delayKind   = duration(0, 30*day)
	preemptKind = kind[*time.Duration]{
		name: delayKind.name,
		read: func(v *value) (*time.Duration, bool) {
			if foldName(fmt.Sprint(v.data)) == "never" {
				return nil, true
			}
			d, ok := delayKind.read(v)
			return &d, ok
		},
		show: func(d *time.Duration) setting {
			if d == nil {
				return setting{}
			}
			return delayKind.show(*d)
		},
	}
)

func parseVIPAddress(s string) (netip.Prefix, error) {
	p, err := parsePrefix(s)
	if err != nil {
		return p, err
	}
	if err := checkVirtualIP(p.Addr()); err != nil {
		return p, err
	}
	switch {
	case p.Bits() == 0:
		return p, fmt.Errorf("%s would put every address on the link; give the subnet's length, or none", p)
	case hasBroadcast(p) && p == p.Masked():
		return p, fmt.Errorf("%s is a network; give one address in it, such as %s/%d", p, p.Addr().Next(), p.Bits())
	case hasBroadcast(p) && p.Addr() == LastAddress(p):
		return p, fmt.Errorf("%s is the broadcast address of %s; give a host's address", p.Addr(), p.Masked())
	}
	return p, nil
}

func parseResolve(s string) (string, error) {
	if _, err := parseIP(s); err == nil {
		return "", fmt.Errorf("%s is an address already; write addresses = [%[1]q]", s)
	}
	return parseDNSName(s)
}

// parseRequirement returns a check's name, or "service." and a service's.
func parseRequirement(s string) (string, error) {
	s = strings.TrimPrefix(foldName(s), "check.")
	return s, ValidName(strings.TrimPrefix(s, ServicePrefix))
}

func (vip *VIP) setRequired(names []string) {
	for _, name := range names {
		if service, ok := strings.CutPrefix(name, ServicePrefix); ok {
			vip.RequireServices = append(vip.RequireServices, service)
		} else {
			vip.RequireChecks = append(vip.RequireChecks, name)
		}
	}
}

// Required returns the names in require: the checks, and then the services with ServicePrefix.
func (vip *VIP) Required() []string {
	names := slices.Clone(vip.RequireChecks)
	for _, service := range vip.RequireServices {
		names = append(names, ServicePrefix+service)
	}
	return names
}

// Allows reports whether the VIP's nodes key lets a node hold it.
func (vip *VIP) Allows(node string) bool {
	return len(vip.Nodes) == 0 || slices.Contains(vip.Nodes, node)
}

// LabelOf returns the label for one of the VIP's addresses, wherever that comes from, or "".
func (vip *VIP) LabelOf(a Address) string {
	if !a.Prefix.Addr().Is4() {
		return ""
	}
	return cmp.Or(a.Label, vip.Label)
}

// mayHave reports whether the VIP has, or may come to have, an address of a's family.
func (vip *VIP) mayHave(a netip.Addr) bool {
	if vip.DHCP != nil {
		return a.Is4()
	}
	return len(vip.Addresses) == 0 ||
		slices.ContainsFunc(vip.Addresses, func(own Address) bool { return own.Prefix.Addr().Is4() == a.Is4() })
}

func finishVIP(v *value, vip *VIP) {
	vip.Name = v.key
	sources := []string{"addresses", "resolve", "dhcp", "pool"}
	if !slices.ContainsFunc(sources, v.has) && slices.ContainsFunc(Hooks, func(h Hook) bool { return v.has(string(h)) }) {
		finishHooksOnly(v, vip)
		return
	}
	if v.exactlyOne(sources...) == "addresses" && len(vip.Addresses) == 0 && v.sound("addresses") {
		v.refuse("addresses", "addresses is empty; give at least one, or leave the key out for a VIP with hooks alone")
	}
	for i := range vip.Addresses {
		a := &vip.Addresses[i]
		if a.Interface == "" {
			a.Interface = vip.Interface
		}
		if a.Interface == "" && isLinkLocal(a.Prefix.Addr()) && v.sound("interface") {
			v.refuse("addresses", "%s is link-local, so it fits every link; set interface", a.Prefix.Addr())
		}
	}
	if vip.DHCP != nil && !v.has("interface") {
		v.refuse("dhcp", "dhcp needs interface, the link to ask on")
	}
	if v.sound("addresses") {
		has := map[bool]bool{true: vip.mayHave(netip.IPv4Unspecified()), false: vip.mayHave(netip.IPv6Unspecified())}
		if !has[true] {
			v.forbid("is only for IPv4 addresses, and the VIP has none", "label")
		}
		for item, source := range each[netip.Prefix](v, "snat_sources") {
			if !has[source.Addr().Is4()] {
				item.errorf("the VIP has no %s address for %s to leave from", family(source.Addr()), source)
			}
		}
	}
	if v.sound("announce") {
		checkAnnounce(v, vip)
	}
	checkLinger(v, vip)
	checkReferee(v, vip)
	if vip.Anycast {
		checkAnycast(v, vip)
	} else {
		checkPlacement(v, vip)
	}
}

func checkAnnounce(v *value, vip *VIP) {
	for _, method := range []Method{AnnounceBGP, AnnounceExec} {
		if !slices.Contains(vip.Announce, method) {
			v.forbid(fmt.Sprintf("has no effect without %q in announce", method), string(method))
		}
	}
	if slices.Contains(vip.Announce, AnnounceExec) && !v.has("exec") {
		if v.reading.fromEtcd {
			v.refuse("announce", `announcing by "exec" runs a program, so only a node's own file may ask for it`)
		} else {
			v.refuse("announce", `announcing by "exec" needs exec = { assign = [...] }`)
		}
	}
	if slices.Contains(vip.Announce, AnnounceUPnP) && !vip.mayHave(netip.IPv4Unspecified()) && v.sound("addresses") {
		v.refuse("announce", `"upnp" forwards ports to an IPv4 address, and the VIP has none`)
	}
	if slices.Contains(vip.Announce, AnnounceUPnP) && vip.OnlyRoutes {
		v.refuse("announce", `"upnp" talks to the gateway from the VIP, which accept = false forbids; leave one of them out`)
	}
}

func checkAnycast(v *value, vip *VIP) {
	v.forbid("needs a single holder, and an anycast VIP has none", "prefer", "preempt_after", "avoid", "want", "on_conflict", "without_quorum", "snat_sources")
	v.forbid("is for a VIP behind the fence, and an anycast VIP has none", "accept")
	v.forbid("needs nodes to agree through etcd, which anycast does without; list the addresses", "resolve", "dhcp", "pool")
	for _, method := range vip.Announce {
		if !method.Routed() {
			v.refuse("announce", `with anycast every node answers at once, which %q cannot express; set announce to "bgp" or "route"`, method)
			return
		}
	}
}

func checkPlacement(v *value, vip *VIP) {
	if vip.PreemptAfter != nil && len(vip.Prefer) == 0 && v.sound("prefer") {
		v.refuse("preempt_after", "preempt_after needs prefer, the nodes to go back to")
	}
	if !v.has("nodes") || !v.sound("nodes") {
		return
	}
	if len(vip.Nodes) == 0 {
		v.refuse("nodes", "nodes is empty, which could mean none or all; name them, or leave the key out for all")
		return
	}
	allowed := make(map[string]bool, len(vip.Nodes))
	for _, node := range vip.Nodes {
		allowed[node] = true
	}
	for item, node := range each[string](v, "prefer") {
		if !allowed[node] {
			item.errorf("%s is not in nodes, so it can never hold the VIP", node)
		}
	}
}
