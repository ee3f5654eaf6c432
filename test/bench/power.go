package main

import (
	"fmt"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	for _, s := range []struct {
		failover, advert time.Duration
		bar              float64
	}{
		{300 * time.Millisecond, 100 * time.Millisecond, 0.85},
		{60 * time.Millisecond, 20 * time.Millisecond, 0.9},
	} {
		register(scenario{
			name:  fmt.Sprint("power-", s.failover),
			about: "the client's outage when the holder loses power",
			run: func(t lab.TB) {
				v, k := oneVIP(t, s.failover, s.advert)
				duel(v, k, outage(v.Client, powerLoss), s.bar)
			},
		})
	}
}
