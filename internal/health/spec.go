package health

import (
	"cmp"
	"net"
	"net/netip"
	"reflect"
	"strconv"

	"github.com/vipd-project/vipd/internal/config"
)

// Spec is a check and what it is aimed at. For a node's own check, set Check and Node, which exec gets as VIPD_NODE.
// With a Server, an empty host or port in the check becomes the server's, and exec gets VIPD_SERVER.
type Spec struct {
	Check  *config.Check
	Node   string
	Server netip.AddrPort
}

func (s Spec) equal(t Spec) bool {
	return s.Node == t.Node && s.Server == t.Server && (s.Check == t.Check || reflect.DeepEqual(s.Check, t.Check))
}

// target returns the host:port that the check connects to.
func (s Spec) target() string {
	at := s.Check.Target
	if u := s.Check.URL; u != nil {
		port, _ := strconv.ParseUint(u.Port(), 10, 16) // zero if there is none
		at = config.HostPort{Host: u.Hostname(), Port: uint16(port)}
		// A URL that names its host is read as any URL is, with the scheme's port.
		if at.Port == 0 && (at.Host != "" || s.Server.Port() == 0) {
			at.Port = 80
			if u.Scheme == "https" {
				at.Port = 443
			}
		}
	}
	if at.Host == "" {
		at.Host = s.Server.Addr().String()
	}
	if at.Port == 0 {
		at.Port = s.Server.Port()
	}
	return net.JoinHostPort(at.Host, strconv.Itoa(int(at.Port)))
}

// host returns whom a check without a port asks.
func (s Spec) host() string { return cmp.Or(s.Check.Target.Host, s.Server.Addr().String()) }

// env returns what an exec check is told of its node or its server.
func (s Spec) env() []string {
	if !s.Server.IsValid() {
		return []string{"VIPD_NODE=" + s.Node}
	}
	return config.ServerEnv(s.Server)
}
