package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/electtest"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

type (
	cluster = electtest.Cluster
	command func(context.Context, *Admin) (any, error)
)

func move(vip, node string) command {
	return func(ctx context.Context, s *Admin) (any, error) {
		return s.Move(ctx, api.MoveRequest{VIP: vip, Node: node})
	}
}

func drain(force bool) command {
	return func(ctx context.Context, s *Admin) (any, error) {
		return s.Drain(ctx, api.DrainRequest{Force: force})
	}
}

func forget(ctx context.Context, s *Admin) (any, error) {
	return s.Forget(ctx, api.NodeRequest{Node: "b"})
}

// Each command runs on a, which holds web, and writes to a real etcd. The test
// plays the election, which reacts once there is a record.
func TestCommands(t *testing.T) {
	silence := func(c cluster) { c.Peers["b"] = elect.Peer{Silent: true} }
	onlyB := func(c cluster) { c.Fail("c") }
	drainTo := func(node string, also func(cluster)) func(cluster) {
		return func(c cluster) { c.Drains["a"] = &record.Drain{}; c.Seat(node, record.Drained); also(c) }
	}
	nothing := func(cluster) {}
	etcd := storetest.New(t)

	for _, tc := range []struct {
		name          string
		before, react func(cluster) // no react: nothing may be written
		run           command
		want          string // of the result and the error
		left          int64  // records
	}{
		{"move", nothing, func(c cluster) { c.Seat("c", record.Moved) }, move("web", "c"), "{{true} {web a c }} <nil>", 0},
		{"move to the standby", func(c cluster) { c.Fail("b") }, func(c cluster) { c.Seat("c", record.Moved) }, move("web", ""), "{{true} {web a c }} <nil>", 0},
		{"move to the holder", nothing, nil, move("web", "a"), "{{false} {web a a }} <nil>", 0},
		{"no such VIP", nothing, nil, move("wbe", ""), "the VIPs are web", 0},
		{"no such node", nothing, nil, move("web", "d"), "the nodes are a, b, c", 0},
		{"anycast", func(c cluster) { c.Known["web"].Config.Anycast = true }, nil, move("web", ""), "has no holder", 0},
		{"unfit", onlyB, nil, move("web", "c"), "c cannot hold web: check app failing", 0},
		{"nowhere to go", func(c cluster) { c.Fail("b", "c") }, nil, move("web", ""), "b (check app failing), c (", 0},
		{"unfit meanwhile", nothing, onlyB, move("web", "c"), "web stays on a, because c cannot hold it", 0},
		{"overtaken", nothing, func(c cluster) { c.Seat("b", record.Stopped) }, move("web", "c"), "web is on b, not c", 0},

		{"drain", nothing, drainTo("b", nothing), drain(false), "{{true} a [{web a b }]} <nil>", 1},
		{"the last fit node", func(c cluster) { c.Fail("b"); c.Kill("c") }, nil, drain(false), "a is the last node that can serve web", 0},
		{"the other is silent", func(c cluster) { onlyB(c); silence(c) }, nil, drain(false), "b (it does not answer beats)", 0},
		{"the other dies meanwhile", onlyB, drainTo("", silence), drain(false), "a is back in service", 0},
		{"forced", func(c cluster) { c.Fail("b", "c") }, drainTo("", nothing), drain(true), "{{true} a [{web a  }]} <nil>", 1},

		{"forget a live node", nothing, nil, forget, "b is alive", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Limit)
			defer cancel()
			if _, err := etcd.Client().Delete(ctx, etcd.Prefix(), clientv3.WithPrefix()); err != nil {
				t.Fatal(err)
			}
			c, react := electtest.New("a"), tc.react
			c.Revision = math.MaxInt32
			tc.before(c)
			result, err := tc.run(ctx, &Admin{Store: etcd, Look: func() (*elect.Cluster, <-chan struct{}) {
				if written := records(t, etcd) > 0; written && tc.react == nil {
					t.Fatal("it wrote before it checked")
				} else if written && react != nil {
					react(c)
					react = nil
				}
				return c.Cluster, nil
			}})
			if got := fmt.Sprint(result, " ", err); !strings.Contains(got, tc.want) || react != nil {
				t.Errorf("got %s, want %s; wrote: %v", got, tc.want, react == nil)
			}
			if left := records(t, etcd); left != tc.left {
				t.Errorf("%d records are left, want %d", left, tc.left)
			}
		})
	}
}

func TestCommandsWaitForTheNewsThatANodeIsFit(t *testing.T) {
	for name, run := range map[string]command{"move to it": move("web", "b"), "move": move("web", ""), "drain": drain(false)} {
		t.Run(name, func(t *testing.T) {
			etcd, c, looks := storetest.New(t), electtest.New("a"), 0
			c.Revision = math.MaxInt32
			fit := *c.Reports["b"]
			c.Fail("b", "c")
			news := make(chan struct{})
			close(news)
			_, err := run(t.Context(), &Admin{Store: etcd, Look: func() (*elect.Cluster, <-chan struct{}) {
				if looks++; looks == 10 {
					c.Reports["b"] = &fit
				} else if looks > 10 && c.Holder("web") == "a" && records(t, etcd) > 0 {
					c.Drains["a"] = &record.Drain{}
					c.Seat("b", record.Moved)
				}
				return c.Cluster, news
			}})
			if err != nil || c.Holder("web") != "b" {
				t.Errorf("web is on %s: %v", c.Holder("web"), err)
			}
		})
	}
}

func records(t *testing.T, etcd *store.Store) int64 {
	t.Helper()
	resp, err := etcd.Client().Get(t.Context(), etcd.Prefix(), clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		t.Fatal(err)
	}
	return resp.Count
}

func TestGivingUpSaysWhatWasAwaited(t *testing.T) {
	c := electtest.New("a")
	s := &Admin{Look: func() (*elect.Cluster, <-chan struct{}) { return c.Cluster, nil }}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.await(ctx, func(c *elect.Cluster) error { return arrived(c, api.Move{VIP: "web", To: "b"}, 1) })
	if want := "gave up waiting: web stays on a, which gets no answer from b"; fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
}

func TestCommandsWaitForANodeThatHasJustJoined(t *testing.T) {
	c, looks := electtest.New("a"), 0
	c.Revision = math.MaxInt32
	report := c.Reports["b"]
	delete(c.Reports, "b")
	s := &Admin{Store: storetest.New(t), Look: func() (*elect.Cluster, <-chan struct{}) {
		if looks++; looks == 3 {
			c.Reports["b"] = report
		}
		return c.Cluster, nil
	}}
	now, err := s.current(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if unfit := now.Unfit("b", "web"); unfit != nil {
		t.Errorf("b was passed over: %s", unfit.Text)
	}
	delete(c.Reports, "b") // it restarts in the middle of a move
	if err := arrived(c.Cluster, api.Move{VIP: "web", To: "b"}, c.Seats["web"].Term); errors.As(err, new(failure)) {
		t.Errorf("the move was given up: %v", err)
	}
}
