package show

import "github.com/vipd-project/vipd/internal/api"

// Nodes adds the nodes in full.
func (p *Page) Nodes(s *api.Status) {
	p.now = s.Time
	p.staleness(s.Etcd)
	var rows []row
	for _, n := range s.Nodes {
		address := ""
		if n.PeerAddress.IsValid() {
			address = n.PeerAddress.String()
		}
		rows = append(rows, append(p.node(n), text(n.Version), text(address), text(latency(n.BeatLatency))))
	}
	p.table("NODE STATE HOLDS VERSION PEER_ADDRESS BEAT", rows)
}

func (p *Page) nodes(nodes []api.Node) {
	var rows []row
	for _, n := range nodes {
		rows = append(rows, p.node(n))
	}
	p.table("NODE STATE HOLDS", rows)
}

func (p *Page) node(n api.Node) row {
	state := span{"alive", green}
	switch {
	case !n.Alive && n.Drained:
		state = span{"dead" + p.lasting(n.LastSeen) + ", drained", yellow}
	case !n.Alive:
		state = span{"dead" + p.lasting(n.LastSeen), red}
	case n.Drained:
		state = span{"drained", yellow}
	}
	return row{text(n.Name), state, text(api.Few(n.VIPs))}
}

// Forgotten adds what forgetting a node did.
func (p *Page) Forgotten(f api.Forgotten) {
	p.Linef("%s is forgotten.", f.Node)
	if len(f.Reclaimed) > 0 {
		p.Linef("Back in their pools: %s", all(f.Reclaimed))
	}
}

// EtcdMembers adds the members of etcd.
func (p *Page) EtcdMembers(members api.EtcdMembers) {
	var rows []row
	for _, m := range members.Members {
		state := span{"up", green}
		switch {
		case !m.Started:
			state = span{"yet to join", yellow}
		case !m.Up:
			state = span{"down", red}
		case m.Learner:
			state = span{"catching up", yellow}
		case m.Leader:
			state.text = "up, leader"
		}
		rows = append(rows, row{text(m.Name), state, text(m.Address), text(m.ID)})
	}
	if len(rows) == 0 {
		p.Linef("etcd lists no members.")
	}
	p.table("MEMBER STATE ADDRESS ID", rows)
}
