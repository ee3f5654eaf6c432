package store_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

// TestDeadMemberStallsNothing takes away, without a word on the wire, the very
// member that the next call goes to.
func TestDeadMemberStallsNothing(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	l, etcd := debianEtcd(t, lab.EtcdOptions{Members: 3})
	for name, call := range map[string]func(context.Context, *store.Store, clientv3.LeaseID) error{
		"read": func(ctx context.Context, s *store.Store, _ clientv3.LeaseID) error {
			_, err := s.Client().Get(ctx, "key")
			return err
		},
		"transaction that reads": func(ctx context.Context, s *store.Store, _ clientv3.LeaseID) error {
			_, err := s.Client().Txn(ctx).Then(clientv3.OpGet("key")).Commit()
			return err
		},
		"renewal": func(ctx context.Context, s *store.Store, lease clientv3.LeaseID) error {
			_, err := s.Client().KeepAliveOnce(ctx, lease)
			return err
		},
		"write": func(ctx context.Context, s *store.Store, _ clientv3.LeaseID) error {
			if _, err := s.Client().Put(ctx, "key", "lost"); err == nil || ctx.Err() != nil {
				return fmt.Errorf("it was not given up, but gave %w", err)
			}
			return nil
		},
	} {
		s := connect(t, config.Etcd{Endpoints: etcd.Endpoints(), TTL: forever})
		m := follow(t, s)
		var lease *clientv3.LeaseGrantResponse
		lab.Eventually(t, "a lease", func() (err error) {
			lease, err = s.Client().Grant(limited(t), 600)
			return err
		})
		heal := l.Cut(l.Self(), etcd.Members[slices.Index(etcd.Endpoints(), s.Next())].Host)
		if err := call(limited(t), s, lease.ID); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		put(t, s, "after", name)
		m.awaitEqual(s)
		heal()
	}
}

// TestWriteToADeadLeaderIsGivenUp sends a write to a live member, which passes it
// to a leader that has just lost power.
func TestWriteToADeadLeaderIsGivenUp(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	_, etcd := debianEtcd(t, lab.EtcdOptions{Members: 3})
	leader := etcd.Leader()
	followers := slices.DeleteFunc(etcd.Endpoints(), func(e string) bool { return e == leader.Endpoint() })
	s := connect(t, config.Etcd{Endpoints: followers, TTL: forever})
	m := follow(t, s)
	leader.PowerOff()
	// On a slow machine the election may come first, and the write go through.
	// What must not end it is etcd's own time-out.
	if _, err := s.Client().Put(limited(t), "key", "value"); err != nil && !strings.Contains(err.Error(), "may yet happen") {
		t.Fatal(err)
	}
	put(t, s, "after", "the election")
	m.awaitEqual(s)
}

func TestOutage(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	l, etcd := debianEtcd(t, lab.EtcdOptions{})
	etcd.Kill()
	s := open(t, config.Etcd{Endpoints: etcd.Endpoints(), TTL: 2 * time.Second})
	awaitSaying(t, s, "connection refused")
	if addr, ok := s.LocalAddr(); !ok || addr != l.Self().IP4() {
		t.Errorf("LocalAddr() = %v, %v", addr, ok)
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Client().Put(brief, "key", "value"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a write with etcd away gave %v", err)
	}

	etcd.Up()
	m := follow(t, s)
	session := must(concurrency.NewSession(s.Client(), concurrency.WithTTL(60)))
	lab.Eventually(t, "etcd's description of itself", func() error {
		if st := s.Status(); st.Leader != "etcd1" || st.Members != 1 || !strings.HasPrefix(st.Version, "3.") || st.Latency == 0 {
			return fmt.Errorf("%+v", st)
		}
		return nil
	})

	// A host that loses power closes no connection.
	etcd.Members[0].PowerOff()
	awaitSaying(t, s, "no answer")
	etcd.Up()
	etcd.MustCtl("put", s.Prefix()+"written", "meanwhile")
	m.awaitEqual(s)
	select {
	case <-session.Done():
		t.Error("the session ended although its lease has not")
	default:
	}
}

func TestAlarm(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	_, etcd := debianEtcd(t, lab.EtcdOptions{Flags: []string{"--quota-backend-bytes=200000"}})
	s := connect(t, config.Etcd{Endpoints: etcd.Endpoints(), TTL: time.Second})
	if _, err := s.Client().Put(limited(t), "large", strings.Repeat("x", 300000)); !errors.Is(s.Explain(err), rpctypes.ErrNoSpace) ||
		!strings.HasPrefix(s.Explain(err).Error(), "etcd refused: its database is full") {
		t.Fatalf("got %v", s.Explain(err))
	}
	if !s.Full() {
		t.Error("the refused write has not raised the alarm")
	}
	awaitSaying(t, connect(t, config.Etcd{Endpoints: etcd.Endpoints()}), "NOSPACE")
	if st := s.Status(); !st.Reachable || !slices.Equal(st.Alarms, []string{"NOSPACE"}) {
		t.Errorf("%+v", st)
	}
	etcd.MustCtl("alarm", "disarm")
	testkit.Await(t, "the alarm to go", func() bool { return !s.Full() })
}

func TestEndpointsOfTwoClusters(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	_, first := debianEtcd(t, lab.EtcdOptions{})
	first.MustCtl("put", "/vipd/default/key", "shows which is in use")
	s := open(t, config.Etcd{Endpoints: append([]string{currentEtcd(t)}, first.Endpoints()...)})
	awaitSaying(t, s, "another etcd cluster")
	put(t, s, "other", "value")
	if records, _ := first.Records(s.Prefix()); len(records) != 2 {
		t.Errorf("the first cluster has %v", records)
	}
}

func TestTLSMistakesInPlainWords(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	l, etcd := debianEtcd(t, lab.EtcdOptions{TLS: true})
	good, other := etcd.Certificates, l.Self().IssueCertificates()
	plain := []string{strings.Replace(etcd.Endpoints()[0], "https", "http", 1)}
	for words, cfg := range map[string]config.Etcd{
		"not signed by the CA in etcd.ca_file": {Endpoints: etcd.Endpoints(), CAFile: other.CA, CertFile: good.Cert, KeyFile: good.Key},
		"refused this node's certificate":      {Endpoints: etcd.Endpoints(), CAFile: good.CA},
		"it wants https://":                    {Endpoints: plain},
	} {
		awaitSaying(t, open(t, cfg), words)
	}

	s := open(t, config.Etcd{Endpoints: etcd.Endpoints(), CAFile: good.CA, CertFile: other.Cert, KeyFile: other.Key})
	awaitSaying(t, s, "refused this node's certificate")
	// Renewed, and saved by an editor on Windows.
	for to, from := range map[string]string{other.Cert: good.Cert, other.Key: good.Key} {
		text := "\xef\xbb\xbf" + strings.ReplaceAll(string(must(os.ReadFile(from))), "\n", "\r\n")
		if err := os.WriteFile(to, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	awaitWorking(t, s, 1)
	if st := s.Status(); len(st.Certificates) != 2 || len(st.Warnings) > 0 {
		t.Errorf("%+v", st)
	}
}

func TestCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	if !lab.Inside(t) {
		return
	}
	l, etcd := debianEtcd(t, lab.EtcdOptions{TLS: true, Password: true, Flags: []string{"--bcrypt-cost=4"}})
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	own := &x509.Certificate{Subject: pkix.Name{CommonName: lab.EtcdUser}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(0, 0, 1)}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, own, own, key.Public(), key))})
	both := l.Self().WriteFile("client.pem", string(cert)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
	ca := etcd.Certificates.CA
	if err := os.WriteFile(ca, append(must(os.ReadFile(ca)), cert...), 0o600); err != nil {
		t.Fatal(err)
	}
	etcd.Kill()
	etcd.Up()

	s := connect(t, config.Etcd{Endpoints: etcd.Endpoints(), CAFile: ca, CertFile: both, KeyFile: both})
	put(t, s, "key", "value")
	awaitSaying(t, s, "the certificate of "+both+" expires")
}

// TestPassword has etcd forget every token, as it does when one expires.
func TestPassword(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"debian": func(t *testing.T) string {
			_, etcd := debianEtcd(t, lab.EtcdOptions{Flags: []string{"--bcrypt-cost=4"}})
			return etcd.Endpoints()[0]
		},
		"current": func(t *testing.T) string { return currentEtcd(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !lab.Inside(t) {
				return
			}
			ctx, endpoints := limited(t), []string{start(t)}
			password := t.TempDir() + "/password"
			_ = os.WriteFile(password, []byte("right\r\n"), 0o600)
			s := connect(t, config.Etcd{Endpoints: endpoints, TTL: forever, Username: "vipd", PasswordFile: password})
			root := enableAuth(t, endpoints)

			m := follow(t, s)
			lease := must(s.Client().Grant(ctx, 600)).ID
			s.Client().Watch(ctx, s.Prefix()+"opens the stream", clientv3.WithCreatedNotify())
			for name, call := range map[string]func() error{
				"read":    func() error { _, err := s.Client().Get(ctx, s.Prefix()); return err },
				"write":   func() error { _, err := s.Client().Put(ctx, s.Prefix()+"key", "value"); return err },
				"renewal": func() error { _, err := s.Client().KeepAliveOnce(ctx, lease); return err },
				"watch": func() error {
					w := <-s.Client().Watch(ctx, s.Prefix()+"key", clientv3.WithCreatedNotify())
					if !w.Created || w.Canceled {
						return fmt.Errorf("refused: %w", w.Err())
					}
					return nil
				},
			} {
				must(root.UserChangePassword(ctx, "vipd", "right"))
				if err := call(); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
			m.awaitEqual(s)

			background(t, func(ctx context.Context) { s.FollowKey(ctx, "/not/ours", func([]byte, bool) {}) })
			awaitSaying(t, s, "read /not/ours: permission denied")
			awaitSaying(t, open(t, config.Etcd{Endpoints: endpoints}), "it wants a user")
			awaitSaying(t, open(t, config.Etcd{Endpoints: endpoints, Username: "root", PasswordFile: password}), "wrong user name or password")
			_ = os.Chmod(password, 0o644)
			awaitSaying(t, s, "every user of this host can read")
		})
	}
}

// enableAuth lets the user vipd at /vipd/, and returns root's client.
func enableAuth(t *testing.T, endpoints []string) *clientv3.Client {
	ctx := limited(t)
	c := must(clientv3.New(clientv3.Config{Endpoints: endpoints}))
	defer c.Close()
	for user, password := range map[string]string{"root": "another", "vipd": "right"} {
		must(c.RoleAdd(ctx, user))
		must(c.UserAdd(ctx, user, password))
		must(c.UserGrantRole(ctx, user, user))
	}
	must(c.RoleGrantPermission(ctx, "vipd", "/vipd/", "/vipd0", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(c.AuthEnable(ctx))
	root := must(clientv3.New(clientv3.Config{Endpoints: endpoints, Username: "root", Password: "another"}))
	t.Cleanup(func() { _ = root.Close() })
	return root
}
