package embedded

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
)

const (
	reportPath    = "/vipd/member"
	formatVersion = 1
	askTimeout    = time.Second
)

// A report is what a node says about its member, running or not.
type report struct {
	Version    int                       `json:"v"`
	Data       bool                      `json:"data"`
	Members    map[string]netip.AddrPort `json:"members"` // as in its file
	Token      string                    `json:"token"`   // that it founded the cluster with, if it did
	HasLeader  bool                      `json:"has_leader"`
	MemberList []memberEntry             `json:"roster"`             // as in etcd; empty unless it runs
	Replaced   []uint64                  `json:"replaced,omitempty"` // the clusters that a recovery has ended

	err error // why there is no report
}

// A memberEntry is one line of etcd's list of members.
type memberEntry struct {
	ID      uint64 `json:"id"`
	PeerURL string `json:"peer_url"`
	Started bool   `json:"started"`
}

// peers is the port on which members talk to each other. It carries raft while
// the member runs, and reports at all times.
type peers struct {
	member *runner
	tls    transport.TLSInfo
	client *http.Client
	server *http.Server
	served sync.WaitGroup
}

func (m *runner) openPeerPort(ctx context.Context) (*peers, error) {
	address := m.members()[m.opts.Name]
	identity, err := newIdentity(m.opts.Secrets, address.Addr())
	if err != nil {
		return nil, err
	}
	m.identity = identity
	p := &peers{member: m, client: &http.Client{Timeout: askTimeout, Transport: &http.Transport{TLSClientConfig: identity.TLS()}}}
	if p.tls, err = identity.save(m.opts.Dir + "-tls"); err != nil {
		return nil, err
	}
	l, err := m.listen(ctx, PeerAddress(address))
	if err != nil {
		return nil, err
	}
	p.server = &http.Server{Handler: p, ConnContext: withSocket, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	p.served.Go(func() { _ = p.server.Serve(l) }) // until close
	return p, nil
}

func (p *peers) close() {
	_ = p.server.Close()
	p.served.Wait()
	p.client.CloseIdleConnections()
}

func (p *peers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s := p.member.server.Load()
	switch {
	case r.URL.Path == reportPath:
		own := report{Version: formatVersion, Data: hasData(p.member.opts.Dir), Members: p.member.members(), Replaced: p.member.replaced.Get()}
		if s != nil {
			own.Token, own.HasLeader = loadToken(p.member.opts.Dir), s.etcd.Lead() != 0
			for _, m := range s.etcd.Cluster().Members() {
				own.MemberList = append(own.MemberList, memberEntry{uint64(m.ID), strings.Join(m.PeerURLs, ","), len(m.ClientURLs) > 0})
			}
		}
		_ = json.NewEncoder(w).Encode(own) // the caller asks again
	case s == nil:
		http.Error(w, "the etcd member is not running", http.StatusServiceUnavailable)
	default:
		p.tune(r)
		s.raft.ServeHTTP(w, r)
	}
}

// tune acts on a request that opens one of raft's streams, which is also how a member that has restarted first shows itself.
func (p *peers) tune(r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, rafthttp.RaftStreamPrefix) {
		return
	}
	hastenStream(r)
	var ports []netip.AddrPort
	for _, address := range p.member.members() {
		ports = append(ports, PeerAddress(address))
	}
	dropStale(ports)
}

// ask collects the reports of all the other members.
func (p *peers) ask(ctx context.Context) map[string]report {
	reports := map[string]report{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for name, address := range p.member.members() {
		if name != p.member.opts.Name {
			wg.Go(func() {
				r, err := p.askOne(ctx, address)
				if err != nil {
					r = report{err: err}
				}
				mu.Lock()
				defer mu.Unlock()
				reports[name] = r
			})
		}
	}
	wg.Wait()
	return reports
}

func (p *peers) askOne(ctx context.Context, address netip.AddrPort) (r report, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, PeerURL(address)+reportPath, nil)
	if err != nil {
		return r, err
	}
	reply, err := p.client.Do(request)
	if err != nil {
		return r, err
	}
	defer reply.Body.Close()
	if err = json.NewDecoder(reply.Body).Decode(&r); err == nil && r.Version != formatVersion {
		err = fmt.Errorf("a report of version %d", r.Version)
	}
	return r, err
}
