package registry

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

func serverAt(key, value string) record.Entry {
	return record.Entry{Key: record.ServerPrefix + key, Value: []byte(value)}
}

func TestServerRecordsFollowEtcd(t *testing.T) {
	var records ServerRecords
	if records.Servers() != nil {
		t.Error("servers are known before any snapshot")
	}
	leased := serverAt("web/[2001:db8::1]:80", `{"v": 1, "weight": 0, "backup": true, "max_connections": 9, "rack": "b"}`)
	leased.Lease = 7
	records.Apply(record.Update{Snapshot: true, Entries: []record.Entry{
		leased, serverAt("web/192.0.2.1", "{\"v\": 1}\r\n"), serverAt("web/192.0.2.9:80/drain", `{"v": 1}`),
	}})
	want := &Servers{
		Added: map[string][]Server{"web": {
			{Server: config.Server{Address: netip.MustParseAddrPort("192.0.2.1:0"), Weight: 1}},
			{Server: config.Server{Address: netip.MustParseAddrPort("[2001:db8::1]:80"), Backup: true, MaxConnections: 9}, Leased: true},
		}},
		Drained: map[string][]netip.AddrPort{"web": {netip.MustParseAddrPort("192.0.2.9:80")}},
	}
	first := records.Servers()
	if records.Apply(record.Update{Entries: []record.Entry{{Key: "seat/web"}}}) || records.Servers() != first {
		t.Error("another kind of record made a change")
	}
	records.Apply(record.Update{Entries: []record.Entry{{Key: leased.Key, Deleted: true}}})
	if !reflect.DeepEqual(first, want) || len(records.Servers().Added["web"]) != 1 {
		t.Errorf("got %+v and then %+v", first, records.Servers())
	}
	records.Apply(record.Update{Snapshot: true})
	if got := records.Servers(); len(got.Added)+len(got.Drained) != 0 {
		t.Errorf("a new listing left %+v", got)
	}
}

func TestAMalformedServerRecordIsReportedAndSkipped(t *testing.T) {
	const good = `{"v": 1}`
	for _, c := range []struct{ key, value, why string }{
		{"web/192.0.2.1", "", "not a JSON object"},
		{"web/192.0.2.1", `{"v": 2}`, "version 2"},
		{"web/192.0.2.1/drain", `{"v": 2}`, "version 2"},
		{"web/192.0.2.1", `{"v": 1, "weight": -1}`, "weight"},
		{"web/192.0.2.1", `{"v": 1, "weight": "3"}`, "weight"},
		{"web/192.0.2.1", `{"v": 1, "weight": 65536}`, "more than 65535"},
		{"web", good, "server/SERVICE/ADDRESS"},
		{"web/example.org:80", good, "an IP address"},
		{"web/192.0.2.1:65536", good, "an IP address"},
		{"web/" + strings.Repeat("1", 1e6), good, "an IP address"},
		{"web/2001:DB8::1", good, "as 2001:db8::1"},
		{"web/[2001:db8::1%x\nline]:80", good, "as [2001:db8::1]:80"},
		{"web/0.0.0.0:80", good, "not an address that a server can have"},
		{"web/224.0.0.1:80", good, "not an address that a server can have"},
		{"w\nb/192.0.2.1", good, "name"},
	} {
		var records ServerRecords
		records.Apply(record.Update{Snapshot: true, Entries: []record.Entry{serverAt(c.key, c.value), serverAt("web/192.0.2.2", good)}})
		got := records.Servers()
		said := strings.Join(got.Malformed, "")
		if len(got.Added) != 1 || len(got.Added["web"]) != 1 || len(got.Drained) != 0 ||
			!strings.Contains(said, c.why) || strings.ContainsFunc(said, unicode.IsControl) || len(said) > 500 {
			t.Errorf("%.40q = %s: %.600q with %v", c.key, c.value, said, got.Added)
		}
	}
}
