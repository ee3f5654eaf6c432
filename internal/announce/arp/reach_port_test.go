package arp

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/test/lab"
)

// A bench runs a port in ticks of a tenth of its failover.
type bench struct {
	port
	now   time.Time
	rx    uint64
	asked []query
}

const tick = 100 * time.Millisecond

func newBench(gateway bool, peers int) *bench {
	b := &bench{port: port{failover: 10 * tick}, now: time.Unix(1000, 0)}
	var router netip.Addr
	if gateway {
		router = lab.NetA.IP4(254)
	}
	var addrs []netip.Addr
	for i := range peers {
		addrs = append(addrs, lab.NetA.IP4(i+1))
	}
	b.aim(router, addrs)
	return b
}

// play takes a letter for each tick, which says who answers: a is all, g the
// gateway, p the last peer, a dot nobody, and n nobody amid other traffic.
// Between ticks, ? is a doubt and z a pause of a minute. It returns how many were asked in each.
func (b *bench) play(script string) (counts string) {
	for _, c := range script {
		switch c {
		case '?':
			b.doubt = b.now
			continue
		case 'z':
			b.now = b.now.Add(time.Minute)
			continue
		case 'n':
			b.rx++
		}
		queries := b.step(b.now)
		if len(queries) > 0 {
			b.sent(b.now)
		}
		if b.mayBeDeaf() {
			b.count(b.rx, b.now)
		}
		for _, q := range queries {
			if c == 'a' || c == 'g' && q.addr == b.router || c == 'p' && q.addr == b.peers[len(b.peers)-1] {
				b.hear(q.addr, rival, b.now)
			}
		}
		b.asked = append(b.asked, queries...)
		counts += string(rune('0' + len(queries)))
		b.now = b.now.Add(tick)
	}
	return counts
}

func TestVerdicts(t *testing.T) {
	n := strings.Repeat
	fell := "a" + n(".", 10)
	for name, c := range map[string]struct{ script, want string }{
		"none at first":                     {".....", "- -"},
		"one answer is enough at first":     {"a", "true true"},
		"never answered is not deaf":        {"......", "false false"},
		"nor has it to prove itself":        {"......" + n("a", 9), "true true"},
		"four misses are borne":             {"a" + n(".", 8) + "aa", "true true"},
		"dead within one failover":          {fell, "false false deaf"},
		"other traffic is not deafness":     {"a" + n("n", 10), "false false"},
		"until it has stopped for a while":  {"a" + n("n", 10) + n(".", 60), "false false deaf"},
		"a silent gateway":                  {"a" + n("p", 10), "false true"},
		"a pause is one miss at most":       {"aaaaa.z.z.za", "true true"},
		"back, but not yet for long enough": {fell + n("a", 15), "false false"},
		"back":                              {fell + n("a", 20), "true true"},
		"a second fall takes longer":        {fell + n("a", 19) + fell + n("a", 25), "false false"},
		"but ends":                          {fell + n("a", 19) + fell + n("a", 35), "true true"},
		"falls are forgiven":                {fell + n("a", 699) + fell + n("a", 20), "true true"},
		"a port that keeps dying":           {fell + n(n("a", 10)+n(".", 10), 9) + n("a", 10), "false false"},
	} {
		b := newBench(true, 2)
		if b.play(c.script); describe(b.reach(nil)) != c.want {
			t.Errorf("%s: got %q, want %q", name, describe(b.reach(nil)), c.want)
		}
	}
}

func TestWhoIsAskedWhen(t *testing.T) {
	for name, c := range map[string]struct {
		gateway      bool
		peers        int
		script, want string
	}{
		"nobody":           {false, 0, "aaa", "000"},
		"healthy":          {true, 9, "aaaaaaaaaaa", "50000100001"},
		"only peers":       {false, 9, "ppppppppppppp", "4440000100001"},
		"dying":            {true, 9, "a...................", "50000155550000000005"},
		"a silent gateway": {true, 1, "pppppppppppppppppppp", "22222000010000200001"},
		"a doubt":          {true, 9, "aa?aaaaaa", "50100001"},
		"a doubt, silent":  {true, 1, ".......?......", "2222200222000"},
	} {
		if got := newBench(c.gateway, c.peers).play(c.script); got != c.want {
			t.Errorf("%s: asked %s, want %s", name, got, c.want)
		}
	}
}

func TestADoubtIsMetOnlyByEvidenceThatAgrees(t *testing.T) {
	fell := "a" + strings.Repeat(".", 12)
	for script, want := range map[string][2]bool{ // the gateway, anybody
		"aa?a":                  {true, true},
		"aa?.....":              {false, false},
		"aa?......":             {true, true},
		"ppppppp?p":             {false, true},
		"ppppppp?pppp":          {true, true},
		fell + "?...":           {false, false},
		fell + "?....":          {true, true},
		fell + "?aaaaaa":        {false, false},
		fell + "?ggggggggggggg": {true, true},
	} {
		b := newBench(true, 2)
		b.play(script)
		if got := [2]bool{!b.gateway.AsOf.Before(b.doubt), !b.anybody.AsOf.Before(b.doubt)}; got != want {
			t.Errorf("%s: met is %v, want %v", script, got, want)
		}
	}
}

func TestQuestionsAreUnicastUntilAMiss(t *testing.T) {
	b := newBench(true, 0)
	b.play("aaaaa.aaaaaa")
	var got string
	for _, q := range b.asked {
		got += map[bool]string{true: "b", false: "u"}[q.mac == nil]
	}
	if got != "bubu" {
		t.Errorf("got %s", got)
	}
}

func TestNews(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	asOf := func(s int64) announce.Reach { return announce.Reach{Anybody: &announce.Answer{AsOf: at(s)}} }
	for name, c := range map[string]struct {
		old, now       announce.Reach
		doubted, doubt int64
		want           bool
	}{
		"another round":       {asOf(5), asOf(6), 1, 1, false},
		"short of the doubt":  {asOf(5), asOf(6), 1, 7, false},
		"the doubt is met":    {asOf(5), asOf(7), 7, 7, true},
		"it was met already":  {asOf(5), asOf(5), 1, 4, true},
		"nobody is left":      {asOf(5), announce.Reach{}, 1, 1, true},
		"another own address": {announce.Reach{}, announce.Reach{Own: []netip.Addr{lab.NetA.IP4(1)}}, 1, 1, true},
	} {
		if isNews(c.old, c.now, at(c.doubted), at(c.doubt)) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func FuzzParseReply(f *testing.F) {
	for _, addr := range []netip.Addr{lab.NetA.IP4(1), lab.NetA.IP6(1)} {
		b, _, _ := marshalQuery(query{addr: addr}, addr.Next(), rival)
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if addr, ok := parseARPReply(b); ok && !addr.Is4() {
			t.Errorf("ARP gave %s", addr)
		}
		if addr, ok := parseNDPReply(b); ok && !addr.Is6() {
			t.Errorf("NDP gave %s", addr)
		}
	})
}
