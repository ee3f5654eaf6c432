package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestOrphanageCountsOnlyWhileEtcdWorks(t *testing.T) {
	t.Parallel()
	web := map[orphan]time.Duration{{"web", 7}: time.Hour}
	var o orphanTimer
	for _, step := range []struct {
		minute  int
		working bool
		keep    map[orphan]time.Duration
		due     int
		next    int
	}{
		{100, true, web, 0, 60},
		{130, true, nil, 0, 0}, // its node is back
		{140, true, web, 0, 60},
		{180, false, web, 0, 0},
		{900, false, web, 0, 0},
		{999, true, web, 0, 20},
		{1019, false, web, 0, 0},
		{1020, true, web, 1, 0},
		{1021, true, map[orphan]time.Duration{{"web", 8}: time.Hour}, 0, 60}, // bound anew
	} {
		due, next := o.step(clock.Instant(time.Duration(step.minute)*time.Minute), step.working, step.keep)
		if len(due) != step.due || next != time.Duration(step.next)*time.Minute {
			t.Fatalf("minute %d: due %v, next in %v", step.minute, due, next)
		}
	}
}

func TestReclaiming(t *testing.T) {
	t.Parallel()
	const shared = poolOfTen + "reclaim_after = '1s'\n[vip.a]\npool = 'public'\n"
	const own = "[vip.b]\npool = 'public'\n[vip.c]\npool = 'public'\n"
	s := storetest.New(t)
	lb1, stop := runRegistry(t, s, "lb1", shared+own)
	awaitAddress(t, lb1, "c", "192.0.2.102")
	stop()

	// Some other live node has c, and lb2 itself has a.
	lb2, _ := runRegistry(t, s, "lb2", shared, "c")
	awaitAddress(t, lb2, "b", "")
	awaitAddress(t, lb2, "a", "192.0.2.100")
	awaitAddress(t, lb2, "c", "192.0.2.102")

	lb2.SetFile(parseFile(t, "lb2", shared+"[vip.d]\npool = 'public'"))
	awaitAddress(t, lb2, "d", "192.0.2.101")
	lb1, _ = runRegistry(t, s, "lb1", shared+own, "d")
	testkit.Await(t, "b to have an address", func() bool { return lb1.Binding("b").Revision != 0 })
	if got := lb1.Binding("b").Addresses[0].Addr().String(); got == "192.0.2.101" {
		t.Errorf("the node that came back has %s again", got)
	}
}

func TestReclaimYieldsToANodeThatHasJustReturned(t *testing.T) {
	t.Parallel()
	s := storetest.New(t)
	r, stop := runRegistry(t, s, "lb1", poolOfTen+"[vip.a]\npool = 'public'")
	awaitAddress(t, r, "a", "192.0.2.100")
	stop()
	revision := r.Binding("a").Revision
	orphans := []orphan{{"a", revision}}
	for _, key := range []string{"member/lb2", "node/lb2"} {
		putRaw(t, s, key, "{}")
		if _, err := r.reclaim(patient(t), orphans, revision, "test"); !errors.Is(err, errOutdated) {
			t.Errorf("after %s was written: %v", key, err)
		}
		revision++
	}
	// Of two nodes that both find it due, one does it.
	first, err := r.reclaim(patient(t), orphans, revision, "test")
	second, outdated := r.reclaim(patient(t), orphans, revision, "test")
	if len(first) != 1 || err != nil || len(second) != 0 || !errors.Is(outdated, errOutdated) {
		t.Errorf("first %v (%v), second %v (%v)", first, err, second, outdated)
	}
}

// TestForgetCanBeRunAgain has more VIPs than fit into one transaction, and a
// first reclaimer that gets no further than its first.
func TestForgetCanBeRunAgain(t *testing.T) {
	t.Parallel()
	const pool = "pool.six.ranges = ['2001:db8::/64']\nvip.shared.pool = 'six'\n"
	var file strings.Builder
	vips := []string{"shared"}
	for i := range 2*batchSize + 5 {
		vips = append(vips, fmt.Sprint("own", i))
		fmt.Fprintf(&file, "vip.own%d.pool = 'six'\n", i)
	}
	s, ctx := storetest.New(t), patient(t)
	lb1, stop := runRegistry(t, s, "lb1", pool+file.String()+"vip.not-its.pool = 'six'")
	testkit.Await(t, "every address", func() bool {
		return !slices.ContainsFunc(vips, func(vip string) bool { return lb1.Binding(vip).Revision == 0 })
	})
	stop()
	for _, key := range []string{"member/lb1", "node/lb1", "drain/lb1", "node/lb10"} {
		putRaw(t, s, key, "{}")
	}
	lb2, _ := runRegistry(t, s, "lb2", pool)
	_, err := lb2.Forget(ctx, "lb1", vips)
	wantRefusal(t, err, "lb1 is alive")
	gone, err := s.Client().Delete(ctx, s.Prefix()+"member/lb1")
	if err != nil {
		t.Fatal(err)
	}

	var half []orphan
	for _, vip := range vips[1 : batchSize+1] {
		half = append(half, orphan{vip, lb2.Binding(vip).Revision})
	}
	if _, err := lb1.reclaim(ctx, half, gone.Header.Revision, "test"); err != nil {
		t.Fatal(err)
	}
	forgotten, err := lb2.Forget(ctx, "lb1", vips)
	if err != nil || len(forgotten.Reclaimed) != batchSize+5 {
		t.Fatalf("reclaimed %d (%v)", len(forgotten.Reclaimed), err)
	}
	left, err := s.Client().Get(ctx, s.Prefix(), clientv3.WithPrefix())
	if err != nil {
		t.Fatal(err)
	}
	var keys []string
	for _, kv := range left.Kvs {
		keys = append(keys, strings.TrimPrefix(string(kv.Key), s.Prefix()))
	}
	if want := []string{"binding/not-its", "binding/shared", "node/lb10"}; !slices.Equal(keys, want) {
		t.Errorf("left %v, want %v", keys, want)
	}
}
