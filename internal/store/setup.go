package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"path/filepath"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/store/embedded"
)

func (s *Store) setUpExternal() error {
	s.mode = ModeExternal
	etcd := s.opts.Etcd
	s.files = &tlsFiles{ca: etcd.CAFile, cert: etcd.CertFile, key: etcd.KeyFile}
	if _, err := s.files.load(""); err != nil {
		return err
	}
	if etcd.PasswordFile != "" {
		if _, err := config.ReadSecret(etcd.PasswordFile); err != nil {
			return fmt.Errorf("etcd.password_file: %w", err)
		}
	}
	for _, raw := range etcd.Endpoints {
		u, err := url.Parse(raw)
		if err != nil || u.Port() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("etcd.endpoints: %q is not of the form http://HOST:PORT or https://HOST:PORT", raw)
		}
		e := &endpoint{name: raw, address: u.Host, dial: tcpDialer(u.Host)}
		if u.Scheme == "https" {
			e.tls = func() (*tls.Config, error) { return s.files.load(u.Hostname()) }
		}
		s.router.endpoints = append(s.router.endpoints, e)
	}
	s.router.gate = newGatekeeper(s.router)
	return nil
}

func (s *Store) setUpEmbedded() error {
	s.mode = ModeEmbedded
	roster, err := readRoster(s.opts.Etcd)
	if err != nil {
		return err
	}
	s.prepareMember("etcd")
	s.router.replaced = s.member.Replaced
	s.setRoster(roster)
	return nil
}

func (s *Store) setUpAlone() error {
	s.mode = ModeAlone
	// A directory of its own, so that a node which later joins a cluster does
	// not bring a one-member cluster with it.
	s.prepareMember("etcd-alone")
	s.router.endpoints = []*endpoint{{name: s.opts.Node, address: "localhost", local: true, dial: s.member.Dial}}
	return nil
}

func (s *Store) prepareMember(dir string) {
	s.member = embedded.New(embedded.Options{
		Name: s.opts.Node, Dir: filepath.Join(s.opts.StateDir, dir), Prefix: s.Prefix(), Failover: s.opts.Failover,
	}, s.opts.Log)
}

func tcpDialer(address string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{Control: embedded.ResendSoon}).DialContext(ctx, "tcp", address)
	}
}
