package doctor

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/api/apitest"
	"github.com/vipd-project/vipd/internal/config"
)

func write(t *testing.T, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestStartableAgreesWithRunning(t *testing.T) {
	for program, want := range map[string]string{
		"true":                                     "<nil>",
		write(t, "#! /bin/sh -e\n", 0o700):         "<nil>",
		write(t, "#!/usr/bin/env sh\n", 0o700):     "<nil>",
		"no-such-program":                          "not found",
		"/no/such/program":                         "no such file",
		t.TempDir():                                "is a directory",
		write(t, "#!/bin/sh\n", 0o600):             "permission denied",
		write(t, "exit 0\n", 0o700):                `"#!" line`,
		write(t, "\uFEFF#!/bin/sh\n", 0o700):       `"#!" line`,
		write(t, "#!/bin/sh\r\n", 0o700):           "Windows line endings",
		write(t, "#!/no/such/sh\n", 0o700):         "interpreter /no/such/sh",
		write(t, "#!/usr/bin/env nosuch\n", 0o700): "interpreter nosuch",
	} {
		err := startable(program)
		if ran := exec.CommandContext(t.Context(), program).Run(); !strings.Contains(fmt.Sprint(err), want) || (ran == nil) != (err == nil) {
			t.Errorf("%s: got %v, want %s; running it gave %v", program, err, want, ran)
		}
	}
}

func TestEveryCommandIsFound(t *testing.T) {
	run := config.Command{"true", "argument"}
	got := findCommands(&config.Config{
		VIPs: map[string]*config.VIP{"a": {
			BeforeAnnounce: run, OnAcquire: run, OnRelease: run, Exec: config.Provider{Assign: run, Verify: run},
		}},
		Checks:    map[string]*config.Check{"b": {Exec: run}, "tcp": {}},
		Services:  map[string]*config.Service{"c": {Checks: []*config.Check{{Exec: run}}}},
		Templates: map[string]*config.Template{"d": {Validate: run, Notify: run}},
	})
	if len(got) != 1 || len(got[0].keys) != 9 || got[0].err != nil {
		t.Errorf("%+v", got)
	}
}

func TestCertificateFiles(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	early, late := apitest.Now, apitest.Now.AddDate(1, 0, 0)
	text := "\uFEFF"
	for _, end := range []time.Time{early, late} {
		template := &x509.Certificate{NotAfter: end}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		if err != nil {
			t.Fatal(err)
		}
		text += strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), "\n", "\r\n")
	}
	bundle, junk := write(t, text, 0o600), write(t, "junk", 0o600)
	got := readCertificates(&config.Config{Checks: map[string]*config.Check{"a": {CAFile: bundle}, "b": {CAFile: junk}, "c": {}}})
	if len(got) != 2 || !got[0].expires.Equal(late) || got[1].err == nil {
		t.Errorf("%+v", got)
	}
}

func TestLinksOfVIPs(t *testing.T) {
	cfg := &config.Config{VIPs: map[string]*config.VIP{
		"web": {Addresses: []config.Address{
			{Prefix: netip.MustParsePrefix("192.0.2.100/24")},
			{Prefix: netip.MustParsePrefix("2001:db8::100/128"), Interface: "eth1"},
		}},
		"db": {Pool: "public", Interface: "eth2"},
	}}
	placements := place(cfg, apitest.Status(), func(_ netip.Addr, configured string, _ bool) (string, error) {
		if configured == "" {
			return "eth0", nil
		}
		return configured, nil
	})
	got := linksOf(placements, []net.Interface{{Index: 1, Name: "lo"}, {Index: 2, Name: "eth0"}, {Index: 3, Name: "eth1"}, {Index: 4, Name: "eth2"}})
	want := []link{{name: "eth0", index: 2, arp: true}, {name: "eth1", index: 3, hasIP6: true}, {name: "eth2", index: 4, arp: true, arp32: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
