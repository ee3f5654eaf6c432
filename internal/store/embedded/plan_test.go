package embedded

import (
	"crypto/tls"
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func TestDecide(t *testing.T) {
	members := map[string]netip.AddrPort{
		"a": netip.MustParseAddrPort("192.0.2.1:9477"),
		"b": netip.MustParseAddrPort("192.0.2.2:9477"),
		"c": netip.MustParseAddrPort("192.0.2.3:9477"),
	}
	others := []memberEntry{{2, PeerURL(members["b"]), true}, {3, PeerURL(members["c"]), true}}
	knowsA := func(id uint64, started, leader bool) report {
		return report{Data: true, HasLeader: leader, MemberList: append([]memberEntry{{id, PeerURL(members["a"]), started}}, others...)}
	}
	var (
		empty    = report{Members: members}
		stopped  = report{Members: members, Data: true}
		silent   = report{err: errors.New("no answer")}
		stranger = report{err: &tls.CertificateVerificationError{}}
		withoutA = report{Data: true, HasLeader: true, MemberList: others}
		removed  = &failure{id: 1, cause: errRemoved}
		damaged  = &failure{id: 1, cause: errors.New("damaged")}
	)
	for name, c := range map[string]struct {
		own  situation
		b, c report
		want string
	}{
		"with data":                  {situation{data: true}, silent, silent, string(resume)},
		"all empty":                  {situation{}, empty, empty, string(found)},
		"one silent":                 {situation{}, empty, silent, "waits for c:"},
		"one has data":               {situation{}, empty, stopped, "on c, which has data"},
		"another secret":             {situation{}, stranger, empty, "b has another secret"},
		"another file":               {situation{}, empty, report{}, "c has other etcd.members"},
		"a place is kept":            {situation{}, knowsA(1, false, false), silent, string(join)},
		"lost data":                  {situation{}, knowsA(1, true, true), silent, "has lost its data"},
		"only one saw it run":        {situation{}, knowsA(1, false, false), knowsA(1, true, false), "has lost its data"},
		"added since one last heard": {situation{}, knowsA(1, true, false), knowsA(9, false, true), string(join)},
		"not a member":               {situation{}, withoutA, empty, "vipctl etcd add a"},
		"removed, the others away":   {situation{data: true, failed: removed}, silent, silent, "it was removed"},
		"removed and added":          {situation{data: true, failed: removed}, knowsA(9, false, true), silent, string(join)},
		"damaged":                    {situation{data: true, failed: damaged}, knowsA(1, true, true), silent, "vipctl etcd remove a"},
		"damaged in its first place": {situation{data: true, failed: damaged}, knowsA(1, false, true), silent, "vipctl etcd remove a"},
		"lost data, one of two":      {situation{}, report{Data: true, MemberList: knowsA(1, true, false).MemberList[:2]}, silent, "vipctl etcd recover --force"},
		"damaged, the others empty":  {situation{data: true, failed: damaged}, empty, empty, "damaged"},
	} {
		c.own.name, c.own.members = "a", members
		p := c.own.decide(map[string]report{"b": c.b, "c": c.c})
		if got := string(p.how) + p.wait; !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}

	second := situation{name: "b", members: members}
	if p := second.decide(map[string]report{"a": empty, "c": empty}); p.how != "" {
		t.Errorf("a member that is not the first starts %s", p.how)
	}
}
