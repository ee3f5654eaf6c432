package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// EtcdOptions says what kind of etcd to run.
type EtcdOptions struct {
	Members  int      // default 1
	TLS      bool     // with client certificates
	Password bool     // as EtcdUser, who may use the keys under /vipd/ and /service/
	Flags    []string // more flags for each member
	Disk     DiskOptions
}

// The account that a password-protected etcd has.
const (
	EtcdUser     = "vipd"
	EtcdPassword = "lab-etcd-password"
)

// Etcd is a cluster of the etcd that is on PATH.
type Etcd struct {
	Members []*EtcdMember
	// Certificates is set with TLS.
	Certificates *Certificates

	lab     *Lab
	admin   *Host // where etcdctl runs, clear of the faults between other hosts
	options EtcdOptions
	secured bool // authentication is on
}

// EtcdMember is one member, on a host of its own.
type EtcdMember struct {
	*Host
	// Daemon is the etcd that was started last: signal, stop or kill it.
	Daemon *Process

	cluster *Etcd
}

// Etcd starts etcd on new hosts etcd1, etcd2..., numbered from 201, and waits
// until it works. Number 200 goes to a host for etcdctl.
func (s *Segment) Etcd(options EtcdOptions) *Etcd {
	l := s.lab
	l.t.Helper()
	e := &Etcd{lab: l, options: options, admin: s.Host("etcdctl", 200)}
	for i := 1; i <= cmp.Or(options.Members, 1); i++ {
		e.Members = append(e.Members, &EtcdMember{Host: s.Host(fmt.Sprint("etcd", i), 200+i), cluster: e})
		e.Members[i-1].fitDisk(options.Disk)
	}
	if options.TLS {
		e.Certificates = e.admin.IssueCertificates(e.Hosts()...)
	}
	e.Up()
	if options.Password {
		e.enablePassword()
	}
	return e
}

// Hosts returns the members' hosts, for a fault.
func (e *Etcd) Hosts() []*Host {
	var hosts []*Host
	for _, m := range e.Members {
		hosts = append(hosts, m.Host)
	}
	return hosts
}

// Endpoints returns the members' client URLs.
func (e *Etcd) Endpoints() []string {
	var urls []string
	for _, m := range e.Members {
		urls = append(urls, m.Endpoint())
	}
	return urls
}

// Client returns etcd's own client, connected from a host with neither TLS nor a password. The caller closes it.
func (e *Etcd) Client(from *Host, options ...grpc.DialOption) *clientv3.Client {
	e.lab.t.Helper()
	dial := func(ctx context.Context, address string) (net.Conn, error) { return from.Dial(ctx, "tcp", address) }
	client, err := clientv3.New(clientv3.Config{Endpoints: e.Endpoints(), Logger: zap.NewNop(), DialOptions: append(options, grpc.WithContextDialer(dial))})
	e.lab.must(err, "connect to etcd")
	return client
}

// TOML returns the [etcd] table with which vipd reaches the cluster.
func (e *Etcd) TOML() string {
	toml := "[etcd]\nendpoints = [\"" + strings.Join(e.Endpoints(), `", "`) + "\"]\n"
	if c := e.Certificates; c != nil {
		toml += fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\n", c.CA, c.Cert, c.Key)
	}
	if e.options.Password {
		toml += fmt.Sprintf("username = %q\npassword_file = %q\n", EtcdUser, e.admin.Path("password"))
	}
	return toml
}

// Up starts the members that are not running, and waits until all are healthy.
func (e *Etcd) Up() {
	e.lab.t.Helper()
	for _, m := range e.Members {
		if !m.Running() {
			m.Launch()
		}
	}
	for _, m := range e.Members {
		Eventually(e.lab.t, m.Name+" to be healthy", func() error {
			if !m.Running() {
				e.lab.t.Fatalf("etcd has ended on %s", m)
			}
			_, err := m.get("/health")
			return err
		})
	}
}

// Kill kills every running member. Up brings them back with their data.
func (e *Etcd) Kill() {
	e.lab.t.Helper()
	for _, m := range e.Members {
		if m.Running() {
			m.Daemon.Kill()
		}
	}
}

// Leader waits until a running member leads, and returns it.
func (e *Etcd) Leader() (leader *EtcdMember) {
	e.lab.t.Helper()
	Eventually(e.lab.t, "an etcd leader", func() error {
		for _, leader = range e.Members {
			if !leader.Running() {
				continue
			}
			if metrics, _ := leader.get("/metrics"); strings.Contains(metrics, "\netcd_server_is_leader 1\n") {
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

// Endpoint returns the member's client URL.
func (m *EtcdMember) Endpoint() string {
	if m.cluster.options.TLS {
		return fmt.Sprintf("https://%s:2379", m.IP4())
	}
	return fmt.Sprintf("http://%s:2379", m.IP4())
}

func (m *EtcdMember) peerURL() string { return fmt.Sprintf("http://%s:2380", m.IP4()) }

// DataDir returns the member's data directory.
func (m *EtcdMember) DataDir() string { return m.Path("data") }

// Running reports whether the member has an etcd that has not ended.
func (m *EtcdMember) Running() bool { return m.Daemon != nil && !m.Daemon.Exited() }

// Launch starts the member with any more flags, after a PowerOn if need be, and returns at once.
func (m *EtcdMember) Launch(flags ...string) {
	e := m.cluster
	e.lab.t.Helper()
	if !m.Powered() {
		m.PowerOn()
	}
	var peers []string
	for _, peer := range e.Members {
		peers = append(peers, peer.Name+"="+peer.peerURL())
	}
	args := []string{
		"--name", m.Name, "--data-dir", m.DataDir(), "--logger", "zap", "--log-level", "error",
		"--listen-client-urls", m.Endpoint(), "--advertise-client-urls", m.Endpoint(),
		"--listen-peer-urls", m.peerURL(), "--initial-advertise-peer-urls", m.peerURL(),
		"--initial-cluster", strings.Join(peers, ","), "--listen-metrics-urls", "http://" + etcdMetrics,
	}
	if c := e.Certificates; c != nil {
		args = append(args, "--client-cert-auth", "--trusted-ca-file", c.CA, "--cert-file", c.Cert, "--key-file", c.Key)
	}
	m.Daemon = m.Start("etcd", slices.Concat(args, e.options.Flags, flags)...)
}

const etcdMetrics = "127.0.0.1:2381"

func (m *EtcdMember) get(path string) (string, error) {
	reply, err := m.HTTPClient().Get("http://" + etcdMetrics + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", reply.Status, body)
	}
	return string(body), err
}
