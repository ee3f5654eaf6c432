package doctor

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

const (
	forwarding4   = "/proc/sys/net/ipv4/ip_forward"
	forwarding6   = "/proc/sys/net/ipv6/conf/all/forwarding"
	ipvsConntrack = "/proc/sys/net/ipv4/vs/conntrack"
)

// pathsWritten lists what the daemon may have to write to after its start.
func pathsWritten(cfg *config.Config) []string {
	paths := []string{forwarding4, forwarding6, ipvsConntrack}
	for _, t := range cfg.Templates {
		paths = append(paths, filepath.Dir(t.Target))
	}
	return paths
}

func kernelSupport(f *facts, r *report) {
	if f.unfit != nil {
		r.found(diag.CapabilityMissing, "do as it says, and restart vipd", "%v", f.unfit)
	}
	for _, name := range sortedKeys(f.cfg.Services) {
		if !f.cfg.Services[name].NoBalancer && !f.exists("/proc/net/ip_vs") {
			r.found(diag.ModuleMissing, "run modprobe ip_vs, and put ip_vs in /etc/modules-load.d/vipd.conf",
				"service %s needs IPVS, and the ip_vs module is not loaded", name)
		}
	}
}

func sysctls(f *facts, r *report) {
	for _, l := range f.links {
		linkSysctls(f, r, l)
	}
	for _, name := range sortedKeys(f.cfg.VIPs) {
		for _, source := range f.cfg.VIPs[name].SNATSources {
			if path := forwardingFor(source.Addr()); f.read(path) == "0" {
				r.found(diag.Sysctl, setSysctl(path, 1), "snat_sources of %s needs forwarding, and %s is 0", name, sysctlName(path))
			}
		}
	}
	// vipd turns on what a service needs by itself, if it is allowed to.
	for _, name := range sortedKeys(f.cfg.Services) {
		for _, path := range f.serviceSysctls(f.cfg.Services[name]) {
			if f.read(path) == "0" && f.readOnly[path] {
				r.found(diag.Sysctl, setSysctl(path, 1)+"; or give the unit ReadWritePaths=/proc/sys/net",
					"service %s needs %s, which is 0, and vipd may not change it", name, sysctlName(path))
			}
		}
	}
}

func (f *facts) serviceSysctls(s *config.Service) []string {
	if s.NoBalancer || s.Forward != config.NAT && s.Forward != config.FullNAT {
		return nil
	}
	var paths []string
	if s.Forward == config.FullNAT {
		paths = append(paths, ipvsConntrack)
	}
	vip, _ := f.status.FindVIP(s.VIP)
	for _, addr := range slices.Concat(vip.Addresses, []netip.Addr{s.Address}) {
		if addr.IsValid() && !slices.Contains(paths, forwardingFor(addr)) {
			paths = append(paths, forwardingFor(addr))
		}
	}
	return paths
}

func linkSysctls(f *facts, r *report, l link) {
	// The kernel goes by the greater of the link's value and that of "all". At 2
	// it answers only askers in the address's own subnet, and at 8 nobody.
	path, ignore := "", 0
	for _, scope := range []string{l.name, "all"} {
		at := "/proc/sys/net/ipv4/conf/" + scope + "/arp_ignore"
		if value, _ := strconv.Atoi(f.read(at)); value > ignore {
			path, ignore = at, value
		}
	}
	if l.arp32 && ignore == 2 || l.arp && ignore == 8 {
		r.found(diag.Sysctl, setSysctl(path, 1), "%s is %d, so ARP requests for the VIPs on %s get no answer", sysctlName(path), ignore, l.name)
	}
	if path := "/proc/sys/net/ipv6/conf/" + l.name + "/disable_ipv6"; l.hasIP6 && f.read(path) == "1" {
		r.found(diag.Sysctl, setSysctl(path, 0), "%s is 1, so %s cannot carry an IPv6 VIP", sysctlName(path), l.name)
	}
}

func forwardingFor(addr netip.Addr) string {
	if addr.Is4() {
		return forwarding4
	}
	return forwarding6
}

// sysctlName is the path as sysctl spells it, where a link's dot becomes a slash.
func sysctlName(path string) string {
	return strings.NewReplacer("/", ".", ".", "/").Replace(strings.TrimPrefix(path, "/proc/sys/"))
}

func setSysctl(path string, value int) string {
	return fmt.Sprintf("put %s = %d in /etc/sysctl.d/vipd.conf, and run sysctl --system", sysctlName(path), value)
}
