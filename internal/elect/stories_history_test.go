package elect_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// swap is a restore after which other writes have brought a record to the very revision that it had.
func (s story) swap(key string) {
	entry := s.etcd.keys[key]
	entry.Value = append(slices.Clone(entry.Value), ' ')
	s.etcd.keys[key] = entry
}

func TestASeatOfAnotherHistoryIsNoticedAtTheSameRevision(t *testing.T) {
	tell(t, 1, web, nil, func(s story) {
		s.swap(record.SeatPrefix + "web")
		if s.run(ttl/5 + commits); s.holder() != nil {
			t.Error("it answers under a seat that etcd does not have")
		}
		s.run(recoveryBound(ttl, failover))
		s.expect(ttl, 0, 0)
	})
}

func TestASeatOfAnotherHistoryIsNotOverwrittenAtTheSameRevision(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		swapped := false
		s.onWrite = func(_ *node, w elect.Write) {
			if !swapped && changes(w, record.SeatPrefix) {
				s.swap(record.SeatPrefix + "web")
				swapped = true
			}
		}
		s.standbys()[0].requestMove("web", s.term())
		s.run(failover / 2)
		if seat := record.Read[record.Seat](s.etcd.keys[record.SeatPrefix+"web"]); !swapped || seat.Why.Cause == record.Moved {
			t.Error("the handover was written over it")
		}
	})
}

// spoils reports whether some write compares the record, and every such write would be refused if that were another history's.
func (s story) spoils(key string, during func()) bool {
	compared, passed := false, false
	s.onWrite = func(_ *node, w elect.Write) {
		entry, exists := s.etcd.keys[key]
		if !exists || !changes(w, record.SeatPrefix) || !slices.ContainsFunc(w.If, func(c elect.Compare) bool { return c.Key == key }) {
			return
		}
		s.swap(key)
		compared, passed = true, passed || s.etcd.commit(elect.Write{If: w.If}) == elect.Committed
		s.etcd.keys[key] = entry
	}
	during()
	return compared && !passed
}

func TestAWithdrawalOfAnotherHistoryOpensNoSeat(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		other := slices.DeleteFunc(s.standbys(), func(n *node) bool { return n == s.next() })[0]
		if !s.spoils(record.MemberPrefix+other.name, func() { s.holder().powerOff(); s.run(failover*101/100 + commits) }) {
			t.Error("the takeover goes by the witness's revision alone")
		}
	})
}

func TestAClaimOrAVacancyOfAnotherHistoryFreesNoAddress(t *testing.T) {
	for _, key := range []string{record.SeatPrefix + "db", record.ClaimPrefix + address(2).String()} {
		tell(t, 1, web, nil, func(s story) {
			s.put(record.SeatPrefix+"db", record.Encode(record.Seat{Term: 2}))
			s.put(record.ClaimPrefix+address(2).String(), record.Encode(record.Claim{VIP: "db"}))
			s.run(commits)
			holder := s.holder()
			holder.vips = layout{"web": {1, 2}}.vips()
			if !s.spoils(key, func() { holder.reload(); s.run(failover) }) {
				t.Errorf("the claim goes by the %s's revision alone", strings.Split(key, "/")[0])
			}
		})
	}
}

// Each read names a seat that the holder has at a later revision, and as vacant.
func TestAReadFromAnotherHistoryIsNoPromise(t *testing.T) {
	tell(t, 1, web, nil, func(s story) {
		holder := s.holder()
		s.etcd.save()
		for range 5 {
			s.put("other", []byte("tenant"))
		}
		s.put(record.SeatPrefix+"db", record.Encode(record.Seat{Term: 2}))
		s.run(time.Second)
		lost := s.etcd.revision
		holder.process.watchStalledUntil = s.now + time.Hour
		s.etcd.restore(false)
		s.put(record.SeatPrefix+"db", record.Encode(record.Seat{Term: 3}))
		for s.etcd.revision <= lost {
			s.put("other", []byte("tenant"))
		}
		if s.run(ttl/5 + commits); s.holder() != nil {
			t.Error("it has not noticed")
		}
	})
}
