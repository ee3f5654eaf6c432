package show

import (
	"math"
	"strconv"
	"time"

	"github.com/vipd-project/vipd/internal/api"
)

// History adds recent moves, with their times in now's zone.
func (p *Page) History(now time.Time, h api.History) {
	p.now = now
	if len(h.Events) == 0 {
		p.Linef("No moves are recorded.")
	}
	var rows []row
	last := map[string]api.Event{}
	for _, e := range h.Events {
		if left := last[e.VIP]; e.Cause == api.CauseVacant && left.To == "" && left.From != "" {
			e.Detail = left.From + " held it last (" + left.Cause + ")"
		}
		last[e.VIP] = e
		rows = append(rows, row{
			text(e.Time.In(now.Location()).Format("2006-01-02 15:04:05.000 MST")), text(p.age(e.Time)), text(e.VIP),
			text(orNone(e.From)), text(orNone(e.To)), text(strconv.FormatUint(e.Term, 10)),
			text(e.Cause + around(": ", e.Detail, "")),
		})
	}
	p.table("WHEN AGO VIP FROM TO MOVE CAUSE", rows)
}

// Move adds where a VIP went.
func (p *Page) Move(m api.Move) {
	switch m.To {
	case "":
		p.line(span{m.VIP + " is not served now" + around(": no node took it from ", m.From, "") + ".", red})
	case m.From:
		p.Linef("%s is already on %s.", m.VIP, m.To)
	default:
		p.Linef("%s moved%s to %s.", m.VIP, around(" from ", m.From, ""), m.To)
	}
	if m.Outage != "" {
		p.line(span{m.VIP + " is not served there: " + m.Outage + ".", red})
	}
}

// Moves adds where each VIP went.
func (p *Page) Moves(moves api.Moves) {
	for _, m := range moves.Moves {
		p.Move(m)
	}
}

// Stoppable adds whether a node can be stopped, and why not.
func (p *Page) Stoppable(s api.Stoppable) {
	if s.Safe {
		p.line(span{s.Node + " can be stopped.", green})
		return
	}
	p.line(span{"It is not safe to stop " + s.Node + ".", red})
	for _, r := range s.Reasons {
		p.line(span{"! ", yellow}, text(r.Message))
		p.fix(r)
	}
}

// Reloaded adds what a reload changed, or would change.
func (p *Page) Reloaded(r api.Reloaded) {
	if len(r.Changes) == 0 {
		p.Linef("The file matches what is running.")
		return
	}
	var restart []string
	for _, c := range r.Changes {
		if p.change(c); c.NeedsRestart {
			restart = append(restart, c.Key)
		}
	}
	p.Trial(r.Trial)
	p.gap()
	if len(restart) > 0 {
		p.line(span{"! Only a restart of vipd applies: " + all(restart), yellow})
		p.Linef("  fix: run vipctl restart")
	}
	switch {
	case !r.Applied:
		p.Linef("Nothing was changed.")
	case len(restart) == 0:
		p.Linef("Reloaded.")
	case len(restart) < len(r.Changes):
		p.Linef("The rest is reloaded.")
	}
}

func (p *Page) change(c api.Change) { p.Linef("%-7s  %s%s", c.Kind, c.Key, around(": ", c.Detail, "")) }

// Restarted adds what a restart has changed.
func (p *Page) Restarted(r api.Restarted) {
	for _, c := range r.Changes {
		p.change(c)
	}
	p.Trial(r.Trial)
	p.gap()
	version := "vipd " + r.To
	if r.From != r.To {
		version += ", after " + r.From
	}
	if r.InPlace {
		p.Linef("Restarted in place: %s.", version)
	} else {
		p.Linef("Restarted with a handover, because %s: %s.", r.Handover, version)
	}
}

// Trial adds the results of a file's new and changed checks.
func (p *Page) Trial(t api.Trial) {
	p.gap()
	for _, c := range t.Checks {
		style := red
		if c.Passing {
			style = plain
		}
		p.line(span{c.String(), style})
	}
	if len(t.Unfit) > 0 {
		p.line(span{"! With this file, this node cannot hold " + api.Few(t.Unfit) + ".", yellow})
	}
}

// Diagnosis adds the doctor's findings, and then its advice.
func (p *Page) Diagnosis(d api.Diagnosis) {
	if len(d.Findings) == 0 {
		p.line(span{"No problems found.", green})
	}
	for _, f := range d.Findings {
		p.gap()
		p.line(span{"! " + string(f.Code), yellow}, text(": "+f.Message))
		p.fix(f)
	}
	if len(d.Advice) > 0 {
		p.gap()
		p.line(span{"Advice:", bold})
	}
	for _, a := range d.Advice {
		p.Linef("- %s: %s", a.Code, a.Message)
		p.fix(a)
	}
}

// AddedVIP adds a new VIP's addresses.
func (p *Page) AddedVIP(v api.AddedVIP) {
	p.Linef("%s is added%s.", v.Name, around(" with ", all(v.Addresses), ""))
}

// Pools adds the pools, and then their addresses in use.
func (p *Page) Pools(pools api.Pools) {
	if len(pools.Pools) == 0 {
		p.Linef("There are no pools.")
	}
	var rows, claims []row
	for _, pool := range pools.Pools {
		used := uint64(len(pool.Claims))
		free := text(number(pool.Size - min(used, pool.Size)))
		if pool.Size == math.MaxUint64 {
			free.text = "2^64 or more"
		} else if used >= pool.Size {
			free.style = red
		}
		rows = append(rows, row{text(pool.Name), text(all(pool.Ranges)), text(number(used)), free})
		for _, c := range pool.Claims {
			claims = append(claims, row{text(c.Address.String()), text(pool.Name), text(c.VIP)})
		}
	}
	p.table("POOL RANGES USED FREE", rows)
	p.table("ADDRESS POOL VIP", claims)
}
