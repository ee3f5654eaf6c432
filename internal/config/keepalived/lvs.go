package keepalived

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
)

// A server is a real or a sorry server.
type server struct {
	*statement
	addr   netip.Addr
	port   int // zero: the virtual server's
	weight int
	sorry  bool
}

// portBehind returns the port on which s gets the traffic of f, or zero if there is no single one.
func (s server) portBehind(f *front, method forwarding) uint16 {
	if s.port == 0 || method.keepsPort() {
		return f.onlyPort()
	}
	return uint16(s.port)
}

// forwarding is an lvs_method in vipd's words.
type forwarding struct{ forward, tunnel, port string }

func (f forwarding) keepsPort() bool { return f.forward == "direct" || f.forward == "tunnel" }

func (c *converter) convertLVS() error {
	groups := byName(c.definitions("virtual_server_group"))
	for _, group := range groups {
		group.whole = true
	}
	written := 0 // a group of addresses multiplies its virtual server
	for _, vs := range c.root.all("virtual_server") {
		fronts, err := c.fronts(vs, groups)
		if err != nil {
			return err
		}
		if vs.last("real_server") == nil {
			c.notes.note(vs.place, "virtual_server is ignored, as in keepalived: it has no real_server")
			fronts = nil
		}
		if written += len(fronts) * size(vs); written > maxLines {
			return fmt.Errorf("%s: the virtual servers expand to more than %d statements, the limit", vs.place, maxLines)
		}
		vs.whole = true
		for _, f := range fronts {
			c.convertService(vs, f)
		}
	}
	return nil
}

// size counts s and the statements in it.
func size(s *statement) int {
	n := 1
	for _, inner := range s.block {
		n += size(inner)
	}
	return n
}

func (c *converter) convertService(vs *statement, f *front) {
	protocol := strings.ToLower(c.text(vs.last("protocol")))
	if protocol == "" && f.fwmark == "" {
		// The manual gives no default; this is what keepalived's own test mode says.
		protocol = "udp"
		c.notes.note(vs.place, `there is no protocol, which keepalived 2.2.7 takes as UDP, and so does the output; for TCP, remove protocol = "udp"`)
	}
	servers, method := c.servers(vs)
	t := c.newService(vs, f, protocol, servers)
	if t == nil {
		return
	}
	first := vs.whole // of a group's services, which share the servers and so their hooks
	vs.whole = false
	c.belong(t, vs)
	at := placeOf(vs.last("lvs_method", "lb_kind"), vs.place)
	t.set(at, "forward", config.Quote(method.forward))
	if method.tunnel != "" {
		t.set(at, "tunnel_type", config.Quote(method.tunnel)).vital = true
	}
	if method.port != "" {
		t.set(at, "tunnel_port", quoteNumber(method.port))
	}
	c.convertScheduling(vs, t)

	reals := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return s.sorry })
	c.convertQuorum(vs, t, reals, len(reals) < len(servers))
	ownChecks := c.convertChecks(t, vs, servers, f, method, protocol)
	var items []item
	for i, s := range servers {
		// Direct routing and tunnels cannot change the port, so there it only concerns the checks.
		port := s.port
		if method.keepsPort() {
			port = 0
		}
		items = append(items, item{s.place, c.serverText(s, port, ownChecks[i])})
	}
	t.setList("servers", items)
	if first {
		c.readServerHooks(t, vs, servers, f, method, protocol)
		c.noteQuorumMail(vs)
	}
}

// newService starts the table of a service with where it listens, or returns nil.
func (c *converter) newService(vs *statement, f *front, protocol string, servers []server) *table {
	if f.fwmark != "" && !c.placeMark(f, servers) {
		return nil
	}
	key, where := "address", f.addr.String()
	if f.vip != nil {
		key, where = "vip", f.vip.name
	}
	name := "fwmark-" + f.fwmark
	if f.fwmark == "" {
		name = strings.TrimSuffix(fmt.Sprintf("%s-%d-%s", where, f.ports[0], protocol), "-tcp")
	}
	t := c.newTable(f.place, "service", c.shared.name("service", name, name))
	if t == nil {
		c.notes.lose(f.place, "virtual_server is left out: an earlier one listens on the same address and port, or mark")
		return nil
	}
	t.set(f.place, key, config.Quote(where))
	if f.fwmark != "" {
		t.set(f.place, "fwmark", quoteNumber(f.fwmark))
		return t
	}
	ports := strings.ReplaceAll(fmt.Sprint(f.ports), " ", ", ")
	if len(f.ports) == 1 {
		ports = fmt.Sprint(f.ports[0])
	}
	t.set(f.place, "port", ports)
	if protocol != "tcp" {
		t.set(placeOf(vs.last("protocol"), vs.place), "protocol", config.Quote(protocol)).vital = true
	}
	return t
}

// placeMark ties a fwmark service to a VIP, from which vipd takes its family.
func (c *converter) placeMark(f *front, servers []server) bool {
	for _, v := range c.vips {
		if len(servers) == 0 || slices.ContainsFunc(v.addresses, func(a address) bool { return a.addr.Is4() == servers[0].addr.Is4() }) {
			if f.vip = v; len(c.vips) > 1 {
				c.notes.lose(f.place, "the file does not say which VIP's packets get mark %s; vip = %q is only a stand-in", f.fwmark, v.name)
			}
			return true
		}
	}
	c.notes.lose(f.place, "fwmark %s is left out: vipd needs the VIP or address whose packets get the mark", f.fwmark)
	return false
}

// servers returns the real and sorry servers that share the first one's way of forwarding.
func (c *converter) servers(vs *statement) (servers []server, method forwarding) {
	usual, sorryMethod := vs.last("lvs_method", "lb_kind"), vs.last("sorry_server_lvs_method")
	method = c.forwardingOf(usual)
	weight, seen := c.number(vs.last("weight"), 1, math.MaxInt32, 1), map[netip.AddrPort]bool{}
	for _, st := range append(vs.all("real_server"), vs.all("sorry_server")...) {
		s := server{statement: st, weight: c.number(st.last("weight"), 0, math.MaxInt32, weight), sorry: st.keyword() == "sorry_server"}
		own := st.last("lvs_method")
		if s.sorry {
			own, s.weight = sorryMethod, 1
		}
		if len(servers) == 0 {
			method = c.forwardingOf(cmp.Or(own, usual))
		}
		var err error
		s.addr, err = netip.ParseAddr(st.arg(0))
		port, portErr := strconv.ParseUint(cmp.Or(st.arg(1), "0"), 10, 16)
		switch s.port = int(port); {
		case err != nil || portErr != nil:
			c.notes.lose(st.place, "%s is left out: %q is not an address and a port", st.keyword(), strings.Join(st.args(), " "))
		case c.forwardingOf(cmp.Or(own, usual)) != method:
			c.notes.lose(st.place, "%s %s is left out: a service has one way of forwarding, here %q", st.keyword(), s.addr, method.forward)
		case !s.sorry && seen[netip.AddrPortFrom(s.addr, uint16(port))]:
			c.notes.note(st.place, "a second real_server %s is ignored, as in keepalived", s.addr)
		default:
			seen[netip.AddrPortFrom(s.addr, uint16(port))], servers = true, append(servers, s)
			continue
		}
		st.whole = true
	}
	for _, s := range []*statement{usual, sorryMethod} {
		if slices.Contains(s.args(), "csum") || slices.Contains(s.args(), "remcsum") {
			c.notes.lose(s.place, "the tunnel's checksum option is not carried over")
		}
	}
	return servers, method
}

func (c *converter) forwardingOf(s *statement) forwarding {
	switch s.arg(0) {
	case "DR":
		return forwarding{forward: "direct"}
	case "TUN":
		tunnel, _ := after(s.args(), "type")
		port, _ := after(s.args(), "port")
		return forwarding{"tunnel", cmp.Or(tunnel, "ipip"), port}
	case "NAT", "":
	default:
		c.notes.note(s.place, "%q is not NAT, DR or TUN, so it is NAT, as in keepalived", s.arg(0))
	}
	return forwarding{forward: "nat"}
}

func (c *converter) serverText(s server, port int, check string) string {
	address := config.Quote(s.addr.String())
	if port != 0 {
		address = config.Quote(netip.AddrPortFrom(s.addr, uint16(port)).String())
	}
	var options string
	if s.weight != 1 {
		options += fmt.Sprint(", weight = ", s.weight)
	}
	if limit := c.number(s.last("uthreshold"), 0, math.MaxInt32, 0); limit != 0 {
		options += fmt.Sprint(", max_connections = ", limit)
	}
	if s.sorry {
		options += ", backup = true"
	}
	if check != "" {
		options += ", check = " + check
	}
	if options == "" {
		return address
	}
	return "{ address = " + address + options + " }"
}

// withNode adds the key node to what serverText returned.
func withNode(text, node string) string {
	keys, isTable := strings.CutSuffix(text, " }")
	if !isTable {
		keys = "{ address = " + text
	}
	return keys + ", node = " + config.Quote(node) + " }"
}

// withoutCheck takes a list of checks out of what serverText or withNode returned.
func withoutCheck(text string) string {
	before, checks, _ := strings.Cut(text, ", check = [")
	return before + checks[strings.LastIndex(checks, "]")+1:]
}

func (c *converter) convertScheduling(vs *statement, t *table) {
	s := vs.last("lvs_sched", "lb_algo")
	scheduler := c.text(s)
	if slices.Contains(config.Schedulers, scheduler) {
		t.set(s.place, "scheduler", config.Quote(scheduler))
	} else if s != nil {
		c.notes.note(s.place, "%q is no scheduler, so it is wlc, as in keepalived", scheduler)
	}
	if scheduler == "sh" || scheduler == "mh" {
		var flags []item
		for i, flag := range []string{scheduler + "-fallback", scheduler + "-port"} {
			if given := vs.last(flag, fmt.Sprint("flag-", i+1)); given != nil {
				flags = append(flags, item{given.place, config.Quote(flag)})
			}
		}
		t.setList("scheduler_flags", flags)
	}
	if s := vs.last("persistence_timeout"); s != nil {
		timeout := 6 * time.Minute
		if s.arg(0) != "" {
			timeout = time.Duration(c.number(s, 0, 31*24*60*60, 0)) * time.Second
		}
		if timeout > 0 {
			t.set(s.place, "persistence", quoteDuration(timeout))
		}
	}
}

// convertQuorum turns a total weight into a number of servers, where one follows from the other.
func (c *converter) convertQuorum(vs *statement, t *table, reals []server, hasSorry bool) {
	s := vs.last("quorum")
	quorum, total := c.number(s, 1, math.MaxInt32, 1), 0
	var weights []int
	for _, r := range reals {
		if r.weight > 0 {
			weights, total = append(weights, r.weight), total+r.weight
		}
	}
	if quorum = min(quorum, total); len(weights) == 0 || quorum <= slices.Min(weights) {
		return
	}
	if slices.Min(weights) != slices.Max(weights) {
		c.notes.lose(s.place, "quorum is not carried over: it adds up unequal weights, and min_healthy counts servers")
		return
	}
	t.set(s.place, "min_healthy", fmt.Sprint((quorum+weights[0]-1)/weights[0]))
	if hasSorry {
		c.notes.lose(s.place, "below the quorum, the sorry server joins the servers that are still up instead of replacing them")
	}
}
