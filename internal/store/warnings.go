package store

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

const maxExpiryNotice = 30 * 24 * time.Hour

type warningList []diag.Warning

func (l *warningList) add(code diag.Code, fix, format string, args ...any) {
	*l = append(*l, diag.Warning{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (s *Store) warnings(st Status, seen clusterInfo) []diag.Warning {
	warnings := st.judge(time.Now())
	if s.member != nil {
		if why := s.member.Problem(); why != "" {
			warnings = slices.DeleteFunc(warnings, func(w diag.Warning) bool { return strings.HasSuffix(w.Message, why) })
			warnings.add(diag.EtcdMemberStopped, "", "this node's etcd member is not running: %s", why)
		}
		for _, host := range s.member.RefusedHosts() {
			warnings.add(diag.EtcdOtherSecret, "copy etcd.secret_file from one node to all the others, and run vipctl reload on those",
				"%s was refused by this node's etcd member: it has another secret", host)
		}
	}
	if s.mode == ModeEmbedded && len(seen.members) > 0 {
		warnings = append(warnings, s.compareMembers(seen)...)
	}
	for _, path := range append([]string{s.opts.Etcd.PasswordFile, s.opts.Etcd.KeyFile}, s.roster.Get().files...) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 != 0 {
			warnings.add(diag.EtcdSecretReadable, "chmod o-rwx "+path, "every user of this host can read %s", path)
		}
	}
	if granted := time.Duration(s.client.Lease.(*lessor).stretched.Load()) * time.Second; granted > 0 {
		warnings.add(diag.EtcdLongLease, fmt.Sprintf("set etcd.ttl = %q, or lower etcd's --election-timeout", granted),
			"etcd grants leases of %v where ttl is %v, so a takeover that waits for a session to end takes longer than stated", granted, s.opts.Etcd.TTL)
	}
	if seen.denied {
		warnings.add(diag.EtcdAlarm, "let the etcd user read and write "+s.Prefix()+"; this warning ends with the node's next write",
			"etcd refuses this node's writes, so no VIP can move here: %s", noPermission)
	}
	s.mu.Lock()
	for keys, err := range s.refusals {
		warnings.add(diag.EtcdRefused, "", "etcd will not let this node read %s: %s", keys.key, new(endpoint).explain(err))
	}
	s.mu.Unlock()
	slices.SortFunc(warnings, func(a, b diag.Warning) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return warnings
}

// judge returns the warnings that follow from the status itself.
func (st Status) judge(now time.Time) (warnings warningList) {
	for _, e := range st.Endpoints {
		down := !e.Working && st.Reachable // with none working, Error says so
		switch {
		case e.Refused:
			warnings.add(diag.EtcdEndpointsDisagree, diag.EtcdEndpointsDisagree.Fix(), "etcd at %s is not used: %s", e.Name, e.Error)
		case down && len(e.Shut) > 0:
			warnings.add(diag.EtcdEndpointDown, e.portFix(), "etcd at %s does not work: cannot connect to %s", e.Name, describePorts(e.Shut))
		case down:
			warnings.add(diag.EtcdEndpointDown, "", "etcd at %s does not work: %s", e.Name, e.Error)
		case len(e.Shut) > 0:
			warnings.add(diag.EtcdPortUnreachable, e.portFix(), "cannot connect to etcd on %s at %s", e.Name, describePorts(e.Shut))
		}
	}
	if st.Members == 2 {
		warnings.add(diag.EtcdTwoMembers, "add a third; a small machine that holds no VIP will do",
			"etcd has two members, so the loss of either stops every failover")
	}
	for _, alarm := range st.Alarms {
		fix := ""
		switch {
		case alarm != noSpace:
		case st.Mode == ModeExternal:
			fix = "run etcdctl compact, etcdctl defrag and etcdctl alarm disarm"
		default:
			fix = "vipd compacts and defragments etcd, and then clears the alarm; if it stays, see the log, and free disk space or remove run-time VIPs and servers"
		}
		warnings.add(diag.EtcdAlarm, fix, "etcd has raised its %s alarm and refuses writes, so no VIP can move", alarm)
	}
	for _, c := range st.Certificates {
		// A certificate that is renewed daily is not in trouble a day before its end.
		if left := c.NotAfter.Sub(now); left < min(maxExpiryNotice, c.NotAfter.Sub(c.NotBefore)/5) {
			verb := "expires"
			if left < 0 {
				verb = "expired"
			}
			warnings.add(diag.EtcdCertificateExpiring, "renew it; vipd picks up new files by itself",
				"the certificate of %s %s at %s", c.Name, verb, c.NotAfter.UTC().Format(time.RFC3339))
		}
	}
	return warnings
}
