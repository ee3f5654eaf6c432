package doctor

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// trouble is a finding that many VIPs may share. Its text follows "answers from VIPS".
type trouble struct {
	code      diag.Code
	text, fix string
}

// replies finds what keeps the VIPs' clients from getting an answer.
func replies(f *facts, r *report) {
	var troubles []trouble
	vips := map[trouble][]string{}
	for _, w := range f.ways {
		for _, t := range []trouble{noRouteBack(w), strictFilter(f, w)} {
			if t.code == "" || slices.Contains(vips[t], w.vip) {
				continue
			}
			if vips[t] = append(vips[t], w.vip); len(vips[t]) == 1 {
				troubles = append(troubles, t)
			}
		}
	}
	for _, t := range troubles {
		r.add(diag.Warning{Code: t.code, Message: "answers from " + api.Few(vips[t]) + " " + t.text, Fix: t.fix, VIP: only(vips[t])})
	}
}

func noRouteBack(w way) trouble {
	family, ip := "IPv6", "ip -6"
	if w.addr.Is4() {
		family, ip = "IPv4", "ip"
	}
	see := fmt.Sprintf("; see %s rule and %[1]s route show table all", ip)
	beyond := len(w.far)+len(w.remote) > 0
	switch {
	case w.subnet.IsValid() && len(w.near) == 0:
		return trouble{diag.NoRouteBack, fmt.Sprintf("have no route to the hosts of %s on %s", w.subnet, w.link),
			fmt.Sprintf("route %s through %s, in the table that the VIP's packets use%s", w.subnet, w.link, see)}
	case beyond:
	case w.routed || slices.Contains(w.hosts, w.link):
		return trouble{diag.NoRouteBack, fmt.Sprintf("have no %s route to clients beyond a router", family),
			"add a default route, or routes to the clients, in the table that the VIP's packets use" + see}
	case len(w.near) == 0:
		return trouble{diag.NoRouteBack, fmt.Sprintf("have no %s route to any client: %s has neither a subnet around the address nor a gateway", family, w.link),
			"give the VIP's address its subnet's length, or add a default route" + see}
	}
	return trouble{}
}

// strictFilter is for IPv4, which alone has rp_filter, and for ARP, which alone says where requests arrive.
func strictFilter(f *facts, w way) trouble {
	own, all := "/proc/sys/net/ipv4/conf/"+w.link+"/rp_filter", "/proc/sys/net/ipv4/conf/all/rp_filter"
	ownValue, _ := strconv.Atoi(f.read(own))
	allValue, _ := strconv.Atoi(f.read(all))
	if !w.addr.Is4() || !w.arp || max(ownValue, allValue) != 1 { // the kernel goes by the greater, and 2 is loose
		return trouble{}
	}
	elsewhere := func(exits []string) bool { return len(exits) > 0 && !slices.Contains(exits, w.link) }
	var clients, exit string
	switch {
	case w.subnet.IsValid() && elsewhere(w.near):
		clients, exit = "the hosts of "+w.subnet.String(), w.near[0]
	case elsewhere(w.far) && !slices.Contains(w.remote, w.link): // else the clients have routes of their own
		clients, exit = "clients beyond a router", w.far[0]
	default:
		return trouble{}
	}
	strict := own
	if ownValue != 1 {
		strict = all
	}
	return trouble{diag.RPFilter,
		fmt.Sprintf("to %s would leave by %s, so their requests on %s are dropped: %s is 1", clients, exit, w.link, sysctlName(strict)),
		setSysctl(own, 2) + "; or route the VIP's answers through " + w.link + " with ip rule"}
}
