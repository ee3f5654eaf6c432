package status

import (
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// Access is what else is known of a node's way to etcd. In none of these cases is there anything to recover or to force.
type Access struct {
	Starting  bool // vipd has run for less than a ttl
	Forming   bool // its member began with no data, and has been waiting for the others
	LockedOut bool
}

// EtcdWarnings says why nothing can fail over, if etcd is the cause.
func EtcdWarnings(e api.Etcd, access Access) (warnings []diag.Warning) {
	if !e.Reachable {
		w := diag.Warning{Code: diag.EtcdUnreachable, Message: "etcd is out of reach, so " + nothingMoves, Since: e.LastContact, Fix: etcdFix(e, access)}
		if e.Error != "" {
			w.Message += ": " + e.Error
		}
		warnings = append(warnings, w)
	}
	if e.Mode == api.EtcdStandalone {
		warnings = append(warnings, diag.Warning{
			Code: diag.Standalone, Message: "this node stands alone, so nothing fails over",
			Fix: "give [etcd] endpoints or members; vipd init writes such a file",
		})
	}
	return warnings
}

func etcdFix(e api.Etcd, access Access) string {
	switch never := e.LastContact.IsZero(); {
	case access.LockedOut:
		return "correct etcd.username and etcd.password_file, or let that user read and write /vipd/ in etcd"
	case access.Forming && never:
		return "start vipd on every node in etcd.members, with the same members and secret"
	case access.Starting && never:
		return "vipd has only just started: run vipctl wait, and look again"
	}
	fix := "bring back a majority of etcd's members, and keep every witness running until then"
	if e.Mode == api.EtcdEmbedded {
		fix += "; if most are lost for good, run vipctl etcd recover --force on one that is left"
	}
	return fix + "; to serve a VIP whose holder is dead meanwhile, run vipctl takeover --force VIP"
}
