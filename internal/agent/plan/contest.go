package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// A fault that all nodes share reaches their reports at different moments, and so
// does its end. A holder therefore yields only after three looks, in this order:
//
//	it fails a want  ──question──▶  the other meets it  ──answer──▶  it fails it again
//
// One outage that covers the first and the last would have covered the second too.

// contestPoll is how often results are gathered while a contest waits for a fresh one.
const contestPoll = 50 * time.Millisecond

// contest is the state of that exchange, on both sides.
type contest struct {
	question int64 // ours; zero if none is open
	opened   time.Time
	answered map[challenge]time.Time      // when each answer to it was first seen
	yields   map[string]map[string]string // by VIP: elect.Want.Yield

	heard map[string]question // the others', by node

	doubt   time.Time // results older than this are to be renewed
	waiting bool      // for some of those
}

// challenge is a node that says that it is better for a VIP, at the place that decides.
type challenge struct {
	vip, node string
	place     record.Place
}

type question struct {
	number int64
	at     time.Time
}

// answerQuestions tells each node that asks which of our results are newer than its question.
func (s *State) answerQuestions(c *elect.Cluster) {
	k, heard := &s.contest, map[string]question{}
	for node := range c.Members {
		r := c.Report(node)
		if node == c.Node || r == nil || r.Question == 0 {
			continue
		}
		q := k.heard[node]
		if q.number != r.Question {
			q, k.doubt = question{r.Question, c.Time}, c.Time
		}
		answer := record.Answer{Question: q.number}
		for _, v := range s.vips {
			for _, r := range v.results {
				if r.known && r.asOf.Before(q.at) && !slices.Contains(answer.Pending, r.place) {
					answer.Pending, k.waiting = append(answer.Pending, r.place), true
				}
			}
		}
		slices.Sort(answer.Pending)
		if heard[node] = q; c.Own.Answers == nil {
			c.Own.Answers = map[string]record.Answer{}
		}
		c.Own.Answers[node] = answer
	}
	k.heard = heard
}

// askBetterNodes opens a question while another node seems better for a VIP
// that is held here, and works out to whom the answers let it go.
func (s *State) askBetterNodes(c *elect.Cluster) {
	k := &s.contest
	var challenges []challenge
	reopen := k.question == 0
	for name, v := range s.vips {
		if !slices.ContainsFunc(v.results, func(r result) bool { return r.faults > 0 }) || c.Holder(name) != c.Node {
			continue
		}
		for node := range c.Members {
			decides, unfit := c.Worse(c.Node, node, name), c.Unfit(node, name)
			if decides != nil && (unfit == nil || unfit.Code == diag.HeldBack) {
				challenges = append(challenges, challenge{name, node, decides.Place})
				reopen = reopen || v.result(decides.Place).why.Since.After(k.opened)
			}
		}
	}
	if len(challenges) == 0 {
		k.question = 0
	} else if reopen {
		k.question, k.opened, k.answered = c.Time.UnixNano(), c.Time, nil
	}

	answered, yields := map[challenge]time.Time{}, map[string]map[string]string{}
	for _, ch := range challenges {
		answer := c.Report(ch.node).Answers[c.Node]
		if answer.Question != k.question || slices.Contains(answer.Pending, ch.place) {
			continue
		}
		if answered[ch] = k.answered[ch]; answered[ch].IsZero() {
			answered[ch], k.doubt = c.Time, c.Time
		}
		own := s.vips[ch.vip].result(ch.place)
		if own.asOf.Before(answered[ch]) {
			k.waiting = true
			continue
		}
		if yields[ch.vip] == nil {
			yields[ch.vip] = map[string]string{}
		}
		yields[ch.vip][ch.node] = own.why.Text
	}
	s.stale = s.stale || !maps.EqualFunc(yields, k.yields, maps.Equal)
	c.Own.Question, k.answered, k.yields = k.question, answered, yields
}

func (s *State) reviewContests(c *elect.Cluster) {
	doubt := s.contest.doubt
	s.contest.waiting = false
	s.answerQuestions(c)
	s.askBetterNodes(c)
	s.stale = s.stale || !s.contest.doubt.Equal(doubt)
}
