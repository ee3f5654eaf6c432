package store

import (
	"cmp"
	"crypto/tls"
	"net/netip"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// Mode says whose etcd it is.
type Mode string

// The modes, as the status names them.
const (
	ModeExternal Mode = "external"   // etcd.endpoints
	ModeEmbedded Mode = "embedded"   // etcd.members
	ModeAlone    Mode = "standalone" // neither
)

// Status is what this node knows of etcd.
type Status struct {
	Mode      Mode
	Reachable bool // some endpoint answers linearizable reads
	Working   int  // how many of Endpoints do
	Endpoints []EndpointStatus
	Members   int           // voting members, as etcd last said; 0: unknown
	Leader    string        // the member's name; empty: unknown
	Version   string        // the server's
	Alarms    []string      // NOSPACE, CORRUPT
	Latency   time.Duration // of the latest linearizable read
	Error     string        // why etcd is not reachable, in plain words
	Forming   bool          // this node's member has last waited to found the cluster

	Certificates []Certificate // of an external etcd, the first to expire first
	Warnings     []diag.Warning
}

// EndpointStatus is the state of one address of etcd.
type EndpointStatus struct {
	Name    string // the URL, or the node that runs the member
	Working bool
	Refused bool // it answers, and may be of another etcd cluster
	Error   string
	// Ports are those of another embedded member that this node needs, and Shut
	// those of them that take no connection.
	Ports, Shut []netip.AddrPort
}

// Certificate is the validity of a certificate that reaching etcd depends on.
type Certificate struct {
	Name                string
	NotBefore, NotAfter time.Time
}

// Reachable is Status().Reachable, cheaply enough to ask at every step.
func (s *Store) Reachable() bool {
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	return slices.ContainsFunc(s.router.endpoints, func(e *endpoint) bool { return e.conn != nil && e.conn.healthy && s.router.mayUse(e.conn) })
}

// Status returns a snapshot. It asks nothing of the network, but looks at the
// secret or certificate file.
func (s *Store) Status() Status {
	st, info := s.router.status()
	st.Mode = s.mode
	if s.files != nil {
		if c, ok := s.files.clientCertificate(); ok {
			st.Certificates = append(st.Certificates, c)
		}
	}
	slices.SortStableFunc(st.Certificates, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	if s.member != nil {
		st.Forming = s.member.Forming()
		if why := s.member.Problem(); why != "" {
			if own := slices.IndexFunc(st.Endpoints, func(e EndpointStatus) bool { return e.Name == s.opts.Node }); own >= 0 {
				st.Endpoints[own].Error, st.Error = why, why
			}
		}
	}
	if st.Reachable {
		st.Error = ""
	}
	st.Warnings = s.warnings(st, info)
	return st
}

func (r *router) status() (Status, clusterInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	st := Status{Version: r.info.version, Alarms: r.info.alarms}
	var latest time.Time
	for _, e := range r.endpoints {
		es := EndpointStatus{Name: e.name, Error: cmp.Or(e.problem, "not connected yet"), Ports: e.ports, Shut: e.shut}
		switch mc := e.conn; {
		case mc == nil || !mc.healthy:
			st.Error = cmp.Or(st.Error, e.name+": "+es.Error)
		case !r.mayUse(mc):
			if es.Refused = e.refusal != "" || r.gate == nil; es.Refused {
				es.Error = cmp.Or(e.refusal, refusedApart)
			}
			st.Error = cmp.Or(st.Error, e.name+": "+es.Error)
		default:
			es.Working, es.Error = true, ""
			st.Working++
			if mc.answered.After(latest) {
				latest, st.Latency = mc.answered, mc.latency
			}
			if secure, ok := mc.raw.(*tls.Conn); ok && !e.derived {
				st.Certificates = append(st.Certificates, weakestInChain(e.name, secure))
			}
		}
		st.Endpoints = append(st.Endpoints, es)
	}
	st.Reachable = st.Working > 0
	for _, m := range r.info.members {
		if !m.IsLearner {
			st.Members++
		}
		if m.ID == r.info.leader && st.Reachable {
			st.Leader = m.Name
		}
	}
	return st, r.info
}

// weakestInChain describes the first certificate to expire between a server and its CA.
func weakestInChain(endpoint string, conn *tls.Conn) Certificate {
	var first Certificate
	for i, c := range conn.ConnectionState().VerifiedChains[0] {
		switch {
		case i == 0:
			first = Certificate{endpoint, c.NotBefore, c.NotAfter}
		case c.NotAfter.Before(first.NotAfter):
			first = Certificate{"the CA of " + endpoint, c.NotBefore, c.NotAfter}
		}
	}
	return first
}
