package doctor

import "cmp"

const fixConflict = "find the machine with that MAC and take the address off it; stop keepalived or whatever else manages it there"

// fixes are for the warnings of the status that come without one.
var fixes = map[string]string{
	"address-conflict":       fixConflict,
	"announce-failed":        "see that the link is up and that vipd has CAP_NET_RAW",
	"bfd-down":               "turn BFD on at the router, which must be directly connected, and allow UDP 3784",
	"bgp-session-down":       "compare the address, ASN and password with the router's, and allow TCP 179",
	"check-failing":          "mend what the check looks at, on that node",
	"dhcp-failed":            "see that a DHCP server on the VIP's link has a free address",
	"etcd-endpoint-down":     "start or replace that member; vipctl etcd list shows them all",
	"etcd-refused":           "give vipd's etcd user a role that covers those keys",
	"held-back":              "find why it kept losing the VIP with vipctl history; the wait ends by itself",
	"hook-backlog":           "make the hook quicker, or lower hook_timeout",
	"hook-failed":            "run the hook by hand as the daemon's user",
	"hook-record":            "let the daemon's user write in state_dir, and free some space there",
	"host-address":           "take the address out of that host's own network settings",
	"ipvs-unavailable":       "load ip_vs and the scheduler's module on that node",
	"link-down":              "bring the link up on that node",
	"link-missing":           "make the link, or correct the VIP's interface",
	"no-bgp-session":         "vipctl status on that node shows each peer's last error",
	"no-carrier":             "look at that link's cable and switch port",
	"no-subnet":              "set the VIP's interface",
	"provider-assign-failed": "run exec.assign by hand as the daemon's user",
	"provider-unknown":       "run exec.verify by hand as the daemon's user",
	"record-unreadable":      "correct or delete the record in etcd",
	"resolve-failed":         "mend the name or this host's resolver",
	"server-down":            "vipctl server list says why",
	"service-down":           "vipctl server list says why each server is down",
	"template-failed":        "mend the template or its commands, then run vipctl reload",
	"template-value":         "correct or delete the record in etcd",
	"upnp-failed":            "turn UPnP on at the gateway, and let it forward to the VIP",
}

func warnings(f *facts, r *report) {
	for _, w := range f.status.Warnings {
		w.Fix = cmp.Or(w.Fix, fixes[w.Code], "mend the cause that it names; vipd keeps trying, and its log has more")
		r.add(w)
	}
}
