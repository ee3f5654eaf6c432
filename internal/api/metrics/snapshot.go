package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"slices"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// snapshot is a [prometheus.Collector] of one status.
type snapshot struct{ *api.Status }

// Describe sends nothing: the series depend on the configuration.
func (snapshot) Describe(chan<- *prometheus.Desc) {}

func (s snapshot) Collect(out chan<- prometheus.Metric) {
	s.daemon(out)
	s.etcd(out)
	s.vips(out)
	s.nodes(out)
	s.checks(out)
	s.services(out)
}

var (
	info     = gauge("vipd_info", "Always 1; the labels say which daemon this is.", "cluster", "node", "version")
	moves    = counter("vipd_moves_total", "VIPs that came to this node.", "reason")
	rejected = counter("vipd_peer_packets_rejected_total", "Packets on the peer port that were ignored.", "reason")
	dropped  = counter("vipd_log_lines_dropped_total", "Log lines lost because nothing was reading them.")
	warnings = gauge("vipd_warnings", "Warnings in this node's status.", "code")
)

func (s snapshot) daemon(out sink) {
	out.add(info, 1, s.Cluster, s.Node, s.Version)
	out.counts(moves, s.Counters.Moves)
	out.counts(rejected, s.Counters.RejectedPackets)
	out.add(dropped, float64(s.Counters.DroppedLogLines))
	byCode := api.Counts{}
	for _, w := range s.Warnings {
		byCode[string(w.Code)]++
	}
	out.counts(warnings, byCode)
}

var (
	etcdReachable = gauge("vipd_etcd_reachable", "Whether this node can read from etcd.")
	etcdMembers   = gauge("vipd_etcd_members", "Members that etcd has.")
	etcdMembersUp = gauge("vipd_etcd_members_up", "Members of etcd that answer this node.")
	etcdLatency   = gauge("vipd_etcd_latency_seconds", "Time that a linearizable read takes.")
	etcdContact   = gauge("vipd_etcd_last_contact_timestamp_seconds", "When this node last knew its view to be current.")
)

func (s snapshot) etcd(out sink) {
	e := s.Etcd
	out.flag(etcdReachable, e.Reachable)
	if e.Members > 0 {
		out.add(etcdMembers, float64(e.Members))
		out.add(etcdMembersUp, float64(e.MembersUp))
	}
	if e.Reachable {
		out.add(etcdLatency, e.Latency.Seconds())
	}
	if !e.LastContact.IsZero() {
		out.add(etcdContact, float64(e.LastContact.UnixMilli())/1e3)
	}
}

var (
	vipServed    = gauge("vipd_vip_served", "Whether any node serves the VIP, as far as this one knows.", "vip")
	vipHeld      = gauge("vipd_vip_held", "Whether this node answers for the VIP. It sums to 1 over the cluster.", "vip")
	vipAnycast   = gauge("vipd_anycast_announced", "Whether this node announces the anycast VIP.", "vip")
	vipFit       = gauge("vipd_vip_fit", "Whether this node could hold the VIP.", "vip")
	vipOtherRole = gauge("vipd_vip_other_role", "Whether this node is unfit only by its role, as a database's replica is.", "vip")
	vipTerm      = gauge("vipd_vip_term", "The VIP's term, which rises with each change of holder.", "vip")
	vipWitness   = gauge("vipd_vip_witnesses", "Witnesses that the holder has; on the holder only.", "vip")
	vipQuorum    = gauge("vipd_vip_quorum_left_seconds", "Time until the fence closes unless promises are renewed; on the holder only.", "vip")
)

func (s snapshot) vips(out sink) {
	for _, v := range s.VIPs {
		holding := v.State == api.Holding
		out.flag(vipServed, v.Served, v.Name)
		out.flag(vipFit, v.State != api.Unfit, v.Name)
		out.flag(vipOtherRole, slices.ContainsFunc(v.Candidates, func(c api.Candidate) bool { return c.Node == s.Node && c.Reason.Code == diag.OtherRole }), v.Name)
		if v.Anycast {
			out.flag(vipAnycast, holding, v.Name)
			continue
		}
		out.flag(vipHeld, holding, v.Name)
		out.add(vipTerm, float64(v.Term), v.Name)
		if v.Holder == s.Node {
			out.add(vipWitness, float64(len(v.Witnesses)), v.Name)
			out.add(vipQuorum, v.QuorumLeft.Seconds(), v.Name)
		}
	}
}

var (
	nodeAlive   = gauge("vipd_node_alive", "Whether the node has a session in etcd.", "node")
	nodeDrained = gauge("vipd_node_drained", "Whether the node is out of service.", "node")
	beatLatency = gauge("vipd_beat_latency_seconds", "Round trip of a beat from this node.", "peer")
)

func (s snapshot) nodes(out sink) {
	for _, n := range s.Nodes {
		out.flag(nodeAlive, n.Alive, n.Name)
		out.flag(nodeDrained, n.Drained, n.Name)
		if n.BeatLatency > 0 {
			out.add(beatLatency, n.BeatLatency.Seconds(), n.Name)
		}
	}
}

var (
	checkPassing   = gauge("vipd_check_passing", "Whether the check passes on this node.", "check")
	bgpEstablished = gauge("vipd_bgp_established", "Whether the BGP session is up.", "peer")
)

func (s snapshot) checks(out sink) {
	for _, c := range s.Checks {
		out.flag(checkPassing, c.Passing, c.Name)
	}
	for _, p := range s.BGP {
		out.flag(bgpEstablished, p.Established, p.Name)
	}
}

var (
	serviceHealthy = gauge("vipd_service_healthy", "Whether at least min_healthy servers are up.", "service")
	serviceActive  = gauge("vipd_service_active", "Whether this node balances the service.", "service")
	serverHealthy  = gauge("vipd_server_healthy", "Whether the server passes its checks.", "service", "server")
	serverDown     = gauge("vipd_server_down_info", "Always 1; the label says why the server fails.", "service", "server", "reason")
	serverWeight   = gauge("vipd_server_weight", "The server's configured weight.", "service", "server")
	serverDrained  = gauge("vipd_server_drained", "Whether the server is drained or leaving.", "service", "server")
	serverActive   = gauge("vipd_server_active_connections", "Open connections to the server.", "service", "server")
	serverAccepted = counter("vipd_server_connections_total", "Connections sent to the server.", "service", "server")
	serverPackets  = counter("vipd_server_packets_total", "Packets to (in) and from (out) the server.", "service", "server", "direction")
	serverBytes    = counter("vipd_server_bytes_total", "Bytes to (in) and from (out) the server.", "service", "server", "direction")
)

func (s snapshot) services(out sink) {
	for _, service := range s.Services {
		out.flag(serviceHealthy, service.Healthy, service.Name)
		out.flag(serviceActive, service.Active, service.Name)
		for _, server := range service.Servers {
			collectServer(out, service, server)
		}
	}
}

func collectServer(out sink, service api.Service, s api.Server) {
	name := service.Name
	out.flag(serverHealthy, s.Healthy, name, s.Address)
	out.add(serverWeight, float64(s.Weight), name, s.Address)
	out.flag(serverDrained, s.Drained || s.Leaving, name, s.Address)
	if !s.Healthy {
		out.add(serverDown, 1, name, s.Address, classify(s.Reason))
	}
	if !service.Active {
		return // no traffic passes here
	}
	out.add(serverActive, float64(s.Connections), name, s.Address)
	out.add(serverAccepted, float64(s.Traffic.Connections), name, s.Address)
	out.add(serverPackets, float64(s.Traffic.PacketsIn), name, s.Address, "in")
	out.add(serverPackets, float64(s.Traffic.PacketsOut), name, s.Address, "out")
	out.add(serverBytes, float64(s.Traffic.BytesIn), name, s.Address, "in")
	out.add(serverBytes, float64(s.Traffic.BytesOut), name, s.Address, "out")
}
