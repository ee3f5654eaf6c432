package notify

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// warnings holds the latest problem with each thing that can go wrong for a VIP.
type warnings struct {
	mu     sync.Mutex
	raised map[topic]warning
}

type topic struct{ vip, what string }

type warning struct {
	problem diag.Warning
	at      time.Time
}

func (w *warnings) set(what string, p diag.Warning) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.raised == nil {
		w.raised = map[topic]warning{}
	}
	w.raised[topic{p.VIP, what}] = warning{p, time.Now()}
}

func (w *warnings) clear(vip, what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.raised, topic{vip, what})
}

// since lists the problems raised after a time, and forgets the others.
func (w *warnings) since(oldest time.Time) []diag.Warning {
	w.mu.Lock()
	defer w.mu.Unlock()
	var problems []diag.Warning
	for key, raised := range w.raised {
		if raised.at.After(oldest) {
			problems = append(problems, raised.problem)
		} else {
			delete(w.raised, key)
		}
	}
	slices.SortFunc(problems, func(a, b diag.Warning) int { return strings.Compare(a.Message, b.Message) })
	return problems
}
