package main

import (
	"fmt"
	"strings"
	"time"
)

const (
	shown                   = 2 * time.Minute // more would not be legible
	left, width, rowHeight  = 130, 970, 20
	outageColor, faultColor = "#d62728", "#555"
)

var nodeColors = map[string]string{"lb1": "#4477aa", "lb2": "#66ccee", "lb3": "#228833", "lb4": "#ccbb44", "lb5": "#aa77cc"}

// svg draws a row for each kind of fault, and below them one for each address.
func (r *result) svg() string {
	span := min(shown, r.end.Sub(r.start))
	x := func(t time.Time) float64 { return left + width*min(1, max(0, t.Sub(r.start).Seconds()/span.Seconds())) }
	var body strings.Builder
	y := 10
	text := func(x float64, anchor, s string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\" text-anchor=%q>%s</text>\n", x, y+12, anchor, s)
	}
	rect := func(x, w float64, color string) {
		fmt.Fprintf(&body, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"15\" fill=%q/>\n", x, y, w, color)
	}
	bar := func(from, to time.Time, color string) {
		if from.Sub(r.start) < span {
			rect(x(from), max(1, x(to)-x(from)), color)
		}
	}
	row := func(label string) {
		y += rowHeight
		text(left-8, "end", label)
		rect(left, width, "#f3f3f3")
	}

	for i, n := range r.Nodes {
		rect(float64(left+70*i), 15, nodeColors[n.Name])
		text(float64(left+70*i+20), "start", n.Name)
	}
	for i, key := range [][2]string{{"etcd", faultColor}, {"no answer", outageColor}} {
		rect(float64(left+70*(len(r.Nodes)+i)), 15, key[1])
		text(float64(left+70*(len(r.Nodes)+i)+20), "start", key[0])
	}
	y += rowHeight / 2
	for _, f := range r.menu() {
		row(f.name)
		for _, i := range r.incidents {
			if i.name == f.name && strings.HasPrefix(f.name, "etcd") {
				bar(i.start, i.end, faultColor)
			} else if i.name == f.name {
				bar(i.start, i.end, nodeColors[i.node])
			}
		}
	}
	y += rowHeight / 2
	for _, t := range r.tracks {
		row("holder: " + t.name)
		for _, turn := range t.turns {
			bar(turn.Start, r.end, nodeColors[turn.Host]) // the next turn is drawn over it
		}
		for _, gap := range t.gaps {
			bar(gap.Start, gap.End, outageColor)
		}
	}
	y += rowHeight
	for t := time.Duration(0); t <= span; t += 10 * time.Second {
		text(x(r.start.Add(t)), "middle", fmt.Sprintf("%.0f s", t.Seconds()))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, left+width+30, y+rowHeight+5, &body)
}
