package ipvs

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// sysctl is a setting under /proc/sys/net and its value. A number that is higher will do too.
type sysctl struct{ path, value string }

func (c sysctl) metBy(text string) bool {
	least, notNumber := strconv.Atoi(c.value)
	n, _ := strconv.Atoi(text)
	return text == c.value || notNumber == nil && n >= least
}

// The ipv4/vs settings govern IPv6 too.
var (
	expireDeadConnections = sysctl{"ipv4/vs/expire_nodest_conn", "1"}        // or clients of a dead server hang
	expireDrainedClients  = sysctl{"ipv4/vs/expire_quiescent_template", "1"} // or persistence outlasts weight 0
	trackConnections      = sysctl{"ipv4/vs/conntrack", "1"}                 // or the masquerade rule sees nothing
	forward4              = sysctl{"ipv4/ip_forward", "1"}
	forward6              = sysctl{"ipv6/conf/all/forwarding", "1"}
	answerOwnARPOnly      = sysctl{"ipv4/conf/all/arp_ignore", "1"}
	askFromOwnAddress     = sysctl{"ipv4/conf/all/arp_announce", "2"} // or asking for a client's MAC claims the VIP
	sendFromRouted6       = sysctl{"ipv6/ip_nonlocal_bind", "1"}      // IPv6 does not count a local route as an address
)

// sysctlsForSync has a connection sent again by the time and not every 50 packets, or a standby would forget a quiet one.
var sysctlsForSync = []sysctl{{"ipv4/vs/sync_refresh_period", "60"}, {"ipv4/vs/sync_threshold", "0 0"}}

func sysctlsFor(key Key, forward config.Forward) []sysctl {
	needed := []sysctl{expireDeadConnections, expireDrainedClients}
	if forward == config.FullNAT {
		needed = append(needed, trackConnections)
	}
	switch {
	case forward != config.FullNAT && forward != config.NAT:
		return needed // no reply passes through this host
	case key.Is6():
		return append(needed, forward6)
	}
	return append(needed, forward4)
}

func sysctlsForLocal(addrs []netip.Addr) (needed []sysctl) {
	if slices.ContainsFunc(addrs, netip.Addr.Is4) {
		needed = append(needed, answerOwnARPOnly, askFromOwnAddress)
	}
	if slices.ContainsFunc(addrs, netip.Addr.Is6) {
		needed = append(needed, sendFromRouted6)
	}
	return needed
}

// sysctls raises settings and puts them back. It writes only what is too low,
// so a host that is set up beforehand may keep /proc/sys read-only.
type sysctls struct {
	log     *slog.Logger
	root    string
	checked map[sysctl]bool
	before  map[sysctl]string
}

// forget makes ensure look again.
func (s *sysctls) forget() { clear(s.checked) }

func (s *sysctls) ensure(needed []sysctl) error {
	if s.checked == nil {
		s.checked, s.before = map[sysctl]bool{}, map[sysctl]string{}
	}
	for _, c := range needed {
		if s.checked[c] {
			continue
		}
		if err := s.raise(c); err != nil {
			return fmt.Errorf("setting %s=%s: %w", c.name(), c.value, err)
		}
		s.checked[c] = true
	}
	return nil
}

func (c sysctl) name() string { return "net." + strings.ReplaceAll(c.path, "/", ".") }

func (s *sysctls) raise(c sysctl) error {
	old, err := s.read(c.path)
	if err != nil || c.metBy(old) {
		return err
	}
	if c == forward6 {
		s.keepRouterAdvertisements()
	}
	if err := s.write(c.path, c.value); err != nil {
		return err
	}
	s.log.Info("sysctl set", "name", c.name(), "value", c.value, "why", "a service needs it")
	// Forwarding stays on: a container runtime that found it on relies on it silently.
	if c != forward4 && c != forward6 {
		s.before[c] = old
	}
	return nil
}

// keepRouterAdvertisements saves the host's default route, which the kernel
// drops when forwarding goes on unless the link's accept_ra is 2.
func (s *sysctls) keepRouterAdvertisements() {
	const conf = "ipv6/conf"
	links, _ := os.ReadDir(filepath.Join(s.root, conf)) // a failure shows when forwarding is set
	for _, link := range links {
		dir := filepath.Join(conf, link.Name())
		accepts, _ := s.read(dir + "/accept_ra") // the link may just have gone
		if forwards, _ := s.read(dir + "/forwarding"); accepts == "1" && forwards == "0" {
			_ = s.write(dir+"/accept_ra", "2")
		}
	}
}

// restore undoes our changes, except where someone has changed the value since.
func (s *sysctls) restore() (err error) {
	for c, old := range s.before {
		if now, _ := s.read(c.path); now == c.value {
			err = errors.Join(err, s.write(c.path, old))
		}
	}
	clear(s.before)
	s.forget()
	return err
}

func (s *sysctls) read(path string) (string, error) {
	text, err := os.ReadFile(filepath.Join(s.root, path))
	return strings.Join(strings.Fields(string(text)), " "), err
}

func (s *sysctls) write(path, value string) error {
	return os.WriteFile(filepath.Join(s.root, path), []byte(value), 0o600)
}
