package config

import "testing"

func TestPatroniCheck(t *testing.T) {
	for keys, want := range map[string]struct {
		lag  int64
		rise int
	}{
		"role = 'primary'":                     {0, 1},
		"role = 'Primary'\nrise = 3":           {0, 3},
		"role = 'replica'\nmax_lag = 4096":     {4096, 2},
		"role = 'replica'\nmax_lag = '512 kB'": {512 << 10, 2},
		"role = 'readable'\nmax_lag = '16MB'":  {16 << 20, 2},
		"role = 'readable'\nmax_lag = '2GiB'":  {2 << 30, 2},
	} {
		cfg, err := Parse("vipd.toml", []byte("[check.c]\npatroni = '127.0.0.1:8008/'\n"+keys))
		if err != nil {
			t.Fatal(err)
		}
		if c := cfg.Checks["c"]; c.MaxLag != want.lag || c.Rise != want.rise || c.URL.String() != "http://127.0.0.1:8008" {
			t.Errorf("%q: got %+v", keys, c)
		}
	}
}
