package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{
		name:  "patroni",
		about: "the recipe's two VIPs, as real Patroni switches over to the replica VIP's holder",
		run:   switchPatroni,
	})
}

// promoted matches PostgreSQL's line for it, and the line's time. Writes work a few milliseconds sooner.
var promoted = regexp.MustCompile(`(?m)^(\d+)\.(\d{3}) LOG:  database system is ready to accept connections`)

func switchPatroni(t lab.TB) {
	c := newCluster(t, 3, lab.PatroniRecipe(t))
	pg := c.Etcd.Patroni(lab.HostsOf(c.Nodes...)...)
	c.Up()
	primary := c.Client.Watch(lab.NetA.IP4(101))
	writer, reader := c.Client.Repeat(lab.NetA.IP4(101), lab.Write), c.Client.Repeat(lab.NetA.IP4(102), lab.Read)
	var answers, writes, unread samples
	for run := range *runs {
		leader := c.Node(writer.WaitFor(pg.Settle().Name))
		replicas := c.Others(leader)
		next := pg.On(reader.WaitFor(replicas[0].Name, replicas[1].Name))
		pauseFor(run, 3*time.Second)()
		began := time.Now()
		pg.Switch(next)
		writer.WaitFor(next.Name)
		others := c.Others(c.Node(next.Name))
		reader.WaitFor(others[0].Name, others[1].Name)

		lines := promoted.FindAllStringSubmatch(next.Daemon.Output(), -1)
		if len(lines) == 0 {
			t.Fatalf("the log of %s has no promotion", next)
		}
		millis, _ := strconv.ParseInt(lines[len(lines)-1][1]+lines[len(lines)-1][2], 10, 64)
		turns, attempts := primary.Turns(), writer.Since(began)
		first := slices.IndexFunc(attempts, func(a lab.Attempt) bool { return a.Err == nil && a.Host == next.Name })
		answers = append(answers, turns[len(turns)-1].Start.Sub(time.UnixMilli(millis)))
		writes = append(writes, attempts[first].At.Sub(time.UnixMilli(millis)))
		unread = append(unread, longestGap(began, reader.Since(began)))
	}
	refused := slices.DeleteFunc(writer.Since(time.Time{}), func(a lab.Attempt) bool { return !errors.Is(a.Err, lab.ErrReadOnly) })
	row("from promotion until the VIP answers", answers)
	atMost("the worst of those", "%.1f ms", ms(answers.worst()), 200)
	row("from promotion until a client has written", writes)
	row("longest time between two reads", unread)
	atMost("the worst of those", "%.1f ms", ms(unread.worst()), 300)
	atMost("writes that reached a read-only server", "%.0f", float64(len(refused)), 0)
}

// longestGap returns the longest time without a success.
func longestGap(last time.Time, attempts []lab.Attempt) (gap time.Duration) {
	for _, a := range attempts {
		if a.Err == nil {
			gap, last = max(gap, a.At.Sub(last)), a.At
		}
	}
	return gap
}
