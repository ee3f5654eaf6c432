package e2e

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/test/lab"
)

func TestEtcdsRefusalsAreNamed(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Nodes: 1, Config: plainVIP, Etcd: lab.EtcdOptions{Password: true, Flags: []string{"--bcrypt-cost=4"}}})
	c.Up()
	n := c.Settle("web")
	add := strings.Fields("vip add shop --address 192.0.2.101")
	jargon := regexp.MustCompile(`etcdserver|context deadline`)
	refused := func(why string, args ...string) {
		t.Helper()
		if r := n.Ctl(args...); r.Code != 1 || !strings.Contains(r.Stderr, why) || jargon.MatchString(r.Stderr) {
			t.Errorf("vipctl %q: want %q in plain words, got %v", args, why, r)
		}
	}
	allow := func(access string) { c.Etcd.MustCtl("role", "grant-permission", "vipd", "--prefix", access, "/vipd/") }

	allow("read")
	refused("role does not cover", add...)
	if w := n.WaitWarning(diag.EtcdAlarm); !strings.Contains(w.Fix, "read and write /vipd/") {
		t.Errorf("a role that only reads: %+v", w)
	}
	allow("readwrite")
	n.MustCtl(add...)
	n.WaitStatus("the warning to end", func(s *api.Status) error {
		if slices.ContainsFunc(s.Warnings, func(w diag.Warning) bool { return w.Code == diag.EtcdAlarm }) {
			return errors.New("it stands")
		}
		return nil
	})

	unreachable := func(why, fix string) {
		t.Helper()
		n.WaitStatus(why, func(s *api.Status) error {
			if !slices.ContainsFunc(s.Warnings, func(w diag.Warning) bool {
				return w.Code == diag.EtcdUnreachable && strings.Contains(w.Message, why) && strings.Contains(w.Fix, fix)
			}) {
				return errors.New("no such warning, with the fix " + fix)
			}
			return nil
		})
		refused(why, "rebalance")
	}
	c.Etcd.MustCtl("user", "delete", lab.EtcdUser)
	c.Etcd.MustCtl("user", "add", lab.EtcdUser+":another")
	unreachable("wrong user name or password", "etcd.password_file")
	c.Etcd.Kill()
	unreachable("connection refused", "bring back a majority")
}
