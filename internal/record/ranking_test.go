package record

import (
	"strings"
	"testing"
)

func TestCompare(t *testing.T) {
	// report has a character for each place: the number of faults, ? for not known, or . for none.
	report := func(places string) *Report {
		r := &Report{Ranking: Ranking{Ranked: places != "old"}}
		for place, faults := range places {
			if faults != '.' {
				r.Shortfalls = append(r.Shortfalls, Shortfall{Unfit{VIPs: []string{"web"}}, Place(place), max(0, strings.IndexRune("012", faults))})
			}
		}
		return r
	}
	for _, tc := range []struct {
		better, worse string
		decides       Place // -1: they are equal
	}{
		{"...", "...", -1}, {"1.1", "1.1", -1}, {"..1", "..2", 2}, {".11", "1..", 0}, {"1.1", "11.", 1},
		{"?..", "1..", -1}, {"?..", "1.1", 2}, {"1..", "?1.", 1}, {"old", "111", -1},
	} {
		a, b := report(tc.better), report(tc.worse)
		order, decides := Compare(a, b, "web")
		reverse, again := Compare(b, a, "web")
		if want := min(1, int(tc.decides)+1); order != -want || reverse != want || decides != again || decides != nil && decides.Place != tc.decides {
			t.Errorf("%+v: got %d and %d, by %+v", tc, order, reverse, decides)
		}
		if order, _ := Compare(a, b, "db"); order != 0 {
			t.Errorf("%+v: another VIP is affected", tc)
		}
	}
}
