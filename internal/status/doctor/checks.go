package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// guard is a check that a VIP requires or wants, with the host that it asks.
type guard struct{ name, host string }

// guards leaves out the checks that name no host.
func (f *facts) guards(vip *config.VIP) (guards []guard) {
	add := func(name string, c *config.Check) {
		g := guard{name, c.Target.Host}
		if c.URL != nil {
			g.host = c.URL.Hostname()
		}
		if g.host != "" {
			guards = append(guards, g)
		}
	}
	names := slices.Concat(vip.RequireChecks, vip.Want)
	for _, service := range vip.RequireServices {
		names = append(names, config.ServicePrefix+service)
	}
	for _, name := range names {
		if c := f.cfg.Checks[name]; c != nil {
			add("check "+name, c)
		} else if s := f.cfg.Services[strings.TrimPrefix(name, config.ServicePrefix)]; s != nil {
			for _, c := range s.ChecksOn(f.cfg.Node) {
				add("a check of service "+s.Name, c)
			}
		}
	}
	return guards
}

func (f *facts) resolveTargets(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	f.targets = map[string][]netip.Addr{}
	for _, vip := range f.vips {
		for _, g := range f.guards(vip) {
			if _, done := f.targets[g.host]; !done {
				// A name that does not resolve fails its check, which the status reports.
				f.targets[g.host], _ = net.DefaultResolver.LookupNetIP(ctx, "ip", g.host)
			}
		}
	}
}

func checksThroughVIP(f *facts, r *report) {
	for _, v := range f.status.VIPs {
		if f.vips[v.Name] == nil {
			continue
		}
		for _, g := range f.guards(f.vips[v.Name]) {
			if slices.ContainsFunc(f.targets[g.host], func(a netip.Addr) bool { return slices.Contains(v.Addresses, a.Unmap().WithZone("")) }) {
				r.add(diag.Warning{
					Code: diag.CheckThroughVIP, VIP: v.Name, Fix: "aim it at what it should test, such as 127.0.0.1 for a program on this node",
					Message: fmt.Sprintf("%s guards %s and is aimed at it (%s), so every node tests the holder, and all fail while there is none", g.name, v.Name, g.host),
				})
			}
		}
	}
}

// privateTmp matches a mount of PrivateTmp= in mountinfo, and captures where it is.
var privateTmp = regexp.MustCompile(`/systemd-private-\S+/tmp (\S+) `)

// hiddenFiles finds file checks that look into the unit's private /tmp. One with only reject would pass for ever.
func hiddenFiles(f *facts, r *report) {
	for _, mount := range privateTmp.FindAllStringSubmatch(f.read("/proc/self/mountinfo"), -1) {
		for key, c := range f.cfg.AllChecks() {
			if dir := mount[1]; strings.HasPrefix(c.File, dir+"/") {
				r.found(diag.CheckFileHidden, "keep the file elsewhere, such as under /run",
					"%s looks for %s, but vipd has a %s of its own and cannot see the host's", key, c.File, dir)
			}
		}
	}
}
