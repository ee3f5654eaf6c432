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

func (s *Store) warnings(st Status, seen clusterInfo) []diag.Warning {
	warnings := st.judge(time.Now())
	warn := func(code diag.Code, fix, format string, args ...any) {
		warnings = append(warnings, diag.Warning{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix})
	}
	if s.member != nil {
		if why := s.member.Problem(); why != "" {
			warnings = slices.DeleteFunc(warnings, func(w diag.Warning) bool { return strings.HasSuffix(w.Message, why) })
			warn(diag.EtcdMemberStopped, "", "this node's etcd member is not running: %s", why)
		}
		for _, host := range s.member.RefusedHosts() {
			warn(diag.EtcdOtherSecret, "copy etcd.secret_file from one node to all the others, and restart those",
				"%s was refused by this node's etcd member: it has another secret", host)
		}
	}
	if s.mode == ModeEmbedded && len(seen.members) > 0 {
		warnings = append(warnings, s.compareMembers(seen)...)
	}
	for _, path := range []string{s.opts.Etcd.SecretFile, s.opts.Etcd.PasswordFile, s.opts.Etcd.KeyFile} {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 != 0 {
			warn(diag.EtcdSecretReadable, "chmod o-rwx "+path, "every user of this host can read %s", path)
		}
	}
	s.mu.Lock()
	for keys, err := range s.refusals {
		warn(diag.EtcdRefused, "", "etcd will not let this node read %s: %s", keys.key, new(endpoint).explain(err))
	}
	s.mu.Unlock()
	slices.SortFunc(warnings, func(a, b diag.Warning) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return warnings
}

// judge returns the warnings that follow from the status itself.
func (st Status) judge(now time.Time) []diag.Warning {
	var warnings []diag.Warning
	for _, e := range st.Endpoints {
		// With none working, Error says so.
		if !e.Working && st.Reachable {
			warnings = append(warnings, diag.Warning{Code: diag.EtcdEndpointDown, Message: "etcd at " + e.Name + " does not work: " + e.Error})
		}
	}
	if st.Members == 2 {
		warnings = append(warnings, diag.Warning{
			Code:    diag.EtcdTwoMembers,
			Message: "etcd has two members, so the loss of either stops every failover",
			Fix:     "add a third; a small machine that holds no VIP will do",
		})
	}
	for _, alarm := range st.Alarms {
		w := diag.Warning{Code: diag.EtcdAlarm, Message: "etcd has raised its " + alarm + " alarm and refuses writes, so no VIP can move"}
		if alarm == noSpace {
			w.Fix = "run etcdctl compact, etcdctl defrag and etcdctl alarm disarm"
		}
		warnings = append(warnings, w)
	}
	for _, c := range st.Certificates {
		// A certificate that is renewed daily is not in trouble a day before its end.
		if left := c.NotAfter.Sub(now); left < min(maxExpiryNotice, c.NotAfter.Sub(c.NotBefore)/5) {
			verb := "expires"
			if left < 0 {
				verb = "expired"
			}
			warnings = append(warnings, diag.Warning{
				Code:    diag.EtcdCertificateExpiring,
				Message: fmt.Sprintf("the certificate of %s %s at %s", c.Name, verb, c.NotAfter.UTC().Format(time.RFC3339)),
				Fix:     "renew it; vipd picks up new files by itself",
			})
		}
	}
	return warnings
}
