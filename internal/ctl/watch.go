package ctl

import (
	"context"
	"io"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

const (
	watchInterval = time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

// watch shows the status until ctx ends. Once it has reached the daemon, it
// carries on through a restart.
func (c *cli) watch(ctx context.Context, out, messages io.Writer) error {
	w := watcher{out: out, messages: messages, json: c.json, redraw: isTerminal(out) && !c.json}
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for first := true; ; first = false {
		status, err := c.fetchStatus(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			err = w.show(status)
		case !first:
			err = w.lost(err)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
}

// watcher redraws a terminal, and gives a pipe or a file only what is new.
type watcher struct {
	out, messages io.Writer
	json, redraw  bool
	last          string
}

func (w *watcher) show(s *api.Status) error {
	// Laid out at a fixed time, two statuses differ only if more than ages do.
	timeless := *s
	timeless.Time = time.Time{}
	var gist show.Page
	gist.Status(&timeless)
	isNew := w.isNew(gist.String())

	page := newPage(w.out)
	page.Status(s)
	switch {
	case w.json:
		return writeJSON(w.out, s, "")
	case w.redraw:
		return write(w.out, clearScreen+page.String())
	case isNew:
		return write(w.out, "--- "+s.Time.Format(time.RFC3339)+"\n"+page.String())
	default:
		return nil
	}
}

func (w *watcher) lost(err error) error {
	message := "vipctl: " + printable.Escape(err.Error()) + "\n"
	switch {
	case !w.isNew(message):
		return nil
	case w.redraw:
		return write(w.out, clearScreen+message) // the old screen would pass for current
	default:
		return write(w.messages, message)
	}
}

func (w *watcher) isNew(gist string) bool {
	last := w.last
	w.last = gist
	return gist != last
}
