package elect

import (
	"net/netip"
	"testing"

	"github.com/vipd-project/vipd/internal/record"
)

// These are format 1, as docs/formats.md describes it. Clusters have them
// stored, so every later release must read them whole.
var stored = map[string]string{
	"member/lb1": `{"v":1,"name":"lb1","life":"00000000000000a1","instance":"9f","address":"192.0.2.1:9475",` +
		`"failover_ns":500000000,"ttl_ns":5000000000,"withdrawn":["ffffffffffffffff"],"leaving":true}`,
	"campaign/web/2a": `{"v":1,"node":"lb1","life":"00000000000000a1"}`,
	"seat/web": `{"v":1,"holder":"lb1","life":"00000000000000a1","instance":"9f","term":7,"witnesses":["lb2","lb3"],` +
		`"failover_ns":500000000,"ttl_ns":5000000000,"waiting":true,"wait_ns":6000000000,` +
		`"why":{"at":"2026-01-02T03:04:05Z","from":"lb2","cause":"unfit","detail":"a check fails"}}`,
	"claim/2001:db8::100": `{"v":1,"vip":"web"}`,
	"history/web/07":      `{"v":1,"at":"2026-01-02T03:04:05Z","from":"lb2","cause":"moved","vip":"web","to":"lb1","term":7}`,
	"node/lb1": `{"v":1,"life":"00000000000000a1","version":"1.0.0","address":"192.0.2.1:9475","digest":{"vip.web":"ab"},"fit":["web"],` +
		`"unfit":[{"code":"check-failing","text":"a check fails","since":"2026-01-02T03:04:05Z","vips":["db"]}],"serving":{"web":7}}`,
	"drain/lb1": `{"v":1,"since":"2026-01-02T03:04:05Z","force":true}`,
	"move/web":  `{"v":1,"to":"lb2","term":7,"cause":"moved"}`,
	"key":       `{"v":1,"key":"c2VjcmV0"}`,
}

func TestStoredRecordsAreReadWhole(t *testing.T) {
	var v View
	for key, value := range stored {
		later := value[:len(value)-1] + `,"from_a_later_release":[1]}`
		decode(record.Entry{Key: key, Value: []byte(later), Created: 2, Modified: 3, Lease: 42})(&v)
	}
	for key, again := range map[string][]byte{
		"member/lb1":          record.Encode(*v.Members["lb1"]),
		"campaign/web/2a":     record.Encode(*v.Campaigns["web"][0]),
		"seat/web":            record.Encode(*v.Seats["web"]),
		"claim/2001:db8::100": record.Encode(*v.Claims[netip.MustParseAddr("2001:db8::100")]),
		"history/web/07":      record.Encode(*v.History["web"][0]),
		"node/lb1":            record.Encode(*v.Reports["lb1"]),
		"drain/lb1":           record.Encode(*v.Drains["lb1"]),
		"move/web":            record.Encode(*v.Requests["web"]),
		"key":                 record.Encode(*v.key),
	} {
		if string(again) != stored[key] {
			t.Errorf("%s\n got %s\nwant %s", key, again, stored[key])
		}
	}
}

func TestASeatInAnotherFormatIsNeverOpen(t *testing.T) {
	for value, want := range map[string]bool{
		`{"v":1,"holder":"","term":3}`: true,
		`{"v":2,"holder":"","term":3}`: false,
		`{"v":1,"holder":5}`:           false,
		`{}`:                           false,
		`vacant`:                       false,
	} {
		m := New(Identity{Node: "lb1"}, Wants{}, 1)
		decode(record.Entry{Key: "seat/web", Value: []byte(value), Created: 2, Modified: 2})(&m.view)
		if _, open := m.findOpening(&vip{name: "web", seat: m.view.Seats["web"]}); open != want {
			t.Errorf("%s: open is %t, want %t", value, open, want)
		}
	}
}
