package ipvs

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/vipd-project/vipd/internal/config"
)

func TestWeightsAreScaledForSH(t *testing.T) {
	for _, c := range []struct {
		scheduler  string
		give, want []uint32
	}{
		{"sh", []uint32{100, 100, 100, 100}, []uint32{1, 1, 1, 1}},
		{"sh", []uint32{300, 100, 0}, []uint32{3, 1, 0}},
		{"sh", []uint32{101, 100, 100, 100}, []uint32{64, 64, 64, 64}},
		{"sh", []uint32{1, 65535}, []uint32{1, 255}},
		{"sh", []uint32{0}, []uint32{0}},
		{"mh", []uint32{300, 100}, []uint32{300, 100}},
	} {
		s := Service{Config: &config.Service{Scheduler: c.scheduler}, Servers: map[netip.AddrPort]Server{}}
		for i, weight := range c.give {
			s.Servers[serverAt(i)] = Server{Weight: weight}
		}
		var got []uint32
		for i := range c.give {
			got = append(got, s.scaled().Servers[serverAt(i)].Weight)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with %v: got %v, want %v", c.scheduler, c.give, got, c.want)
		}
	}
}
