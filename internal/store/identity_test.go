package store

import "testing"

func TestPresume(t *testing.T) {
	home := []identity{{1, 10, atHome}}
	for name, c := range map[string]struct {
		was, now identity
		want     standing
	}{
		"back as it was":            {home[0], identity{1, 10, undecided}, atHome},
		"a new member":              {identity{}, identity{1, 11, undecided}, atHome},
		"another cluster now":       {home[0], identity{2, 10, undecided}, apart},
		"a twin, not seen before":   {identity{}, identity{1, 10, undecided}, apart},
		"shown to be apart":         {identity{1, 11, apart}, identity{1, 11, undecided}, apart},
		"a twin that has joined":    {identity{1, 10, apart}, identity{1, 11, undecided}, atHome},
		"a stranger that is a twin": {identity{2, 20, apart}, identity{1, 10, undecided}, apart},
	} {
		if got := presume(c.was, c.now, home); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestChooseHome(t *testing.T) {
	empty, used, away := candidate{live: true}, candidate{live: true, records: true}, candidate{}
	for _, c := range []struct {
		found []candidate
		want  int
	}{
		{[]candidate{empty}, 0},
		{[]candidate{{live: true, doubtful: true}}, -1},
		{[]candidate{{live: true, doubtful: true, records: true}}, 0},
		{[]candidate{empty, used}, 1},
		{[]candidate{empty, empty}, -1},
		{[]candidate{used, used}, -1},
		{[]candidate{empty, away}, -1},
		{[]candidate{used, away}, -1},
	} {
		if got, ok := chooseHome(c.found); ok != (c.want >= 0) || ok && got != c.want {
			t.Errorf("%+v: got %d, %t", c, got, ok)
		}
	}
}
