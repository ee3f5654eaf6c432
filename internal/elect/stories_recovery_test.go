package elect_test

import (
	"testing"
	"time"
)

// recoverAlone is the operator's command on the one node that is left.
func (s story) recoverAlone(survivor *node) {
	s.link.pair, s.etcd.downUntil, survivor.etcdCutUntil = false, 0, 0
	s.etcd.recover()
}

// expectNoExcuse wants one holder at a time, even where the schedules allow for lost data.
func (s story) expectNoExcuse() {
	s.t.Helper()
	if s.excused > 0 {
		s.t.Error("two nodes have answered")
	}
}

var survivors = map[string]func(*node){
	"runs on":      func(*node) {},
	"has rebooted": func(n *node) { n.powerOff(); n.start() },
}

func TestARecoveryGoesOnAboveTermsThatTheSurvivorMissed(t *testing.T) {
	for name, meanwhile := range survivors {
		t.Run("the survivor "+name, func(t *testing.T) {
			tell(t, 3, web, nil, func(s story) {
				survivor, lost := s.standbys()[0], []*node{s.standbys()[1], s.holder()}
				s.etcd.save()
				survivor.isolate(2 * ttl)
				for i := range 6 {
					lost[i%2].requestMove("web", s.term())
					s.run(time.Second)
				}
				last := s.term()
				if last < survivor.disk["web"]+6 {
					t.Errorf("the others are in term %d, and the survivor knows of %d", last, survivor.disk["web"])
				}
				for _, n := range lost {
					n.powerOff()
				}
				meanwhile(survivor)
				s.recoverAlone(survivor)
				if s.expect(2*ttl, 1, ttl+2*failover); survivor.answered["web"] <= last {
					t.Errorf("the term went from %d to %d", last, survivor.answered["web"])
				}
				for _, n := range lost {
					n.start()
				}
				s.expect(2*ttl, 0, 0)
				s.expectNoExcuse()
			})
		})
	}
}

// The operator is wrong: the holder lives, and the old etcd ends only as the new one begins.
func TestARecoveryWaitsForAHolderThatDependsOnTheOldEtcd(t *testing.T) {
	for name, meanwhile := range survivors {
		t.Run("the survivor "+name, func(t *testing.T) {
			tell(t, 3, web, nil, func(s story) {
				holder, survivor, witness := s.holder(), s.standbys()[0], s.standbys()[1]
				s.etcd.save()
				survivor.cutFromPeers(time.Hour)
				holder.cutFromEtcd(time.Hour)
				witness.cutFromEtcd(time.Hour)
				meanwhile(survivor)
				s.recoverAlone(survivor)
				if s.run(2 * ttl); s.holder() != survivor {
					t.Error("the survivor does not answer")
				}
				s.expectNoExcuse()
			})
		})
	}
}

func TestAHolderThatOutlivesARecoveryEndsOnReachingTheSurvivor(t *testing.T) {
	tell(t, 3, web, nil, func(s story) {
		holder, survivor := s.holder(), s.standbys()[0]
		s.etcd.save()
		survivor.cutFromPeers(4 * ttl)
		survivor.cutFromEtcd(time.Hour)
		s.run(ttl) // the holder goes on with one witness, and needs no etcd
		for _, n := range s.nodes {
			n.cutFromEtcd(3 * ttl)
		}
		s.recoverAlone(survivor)
		if s.run(3 * ttl); len(s.holders(address(1))) != 2 || survivor.answered["web"] <= holder.answered["web"] {
			t.Error("the stated limit is not reached, or the new side has the lower term")
		}
		if s.run(failover); s.holder() != survivor {
			t.Error("the old holder goes on")
		}
		s.expect(2*ttl, 0, 0)
	})
}

func TestARecoveryDoesNotDisturbAHoldByTheReferee(t *testing.T) {
	for i, role := range []string{"holder", "standby"} {
		for name, meanwhile := range survivors {
			t.Run("the "+role+" "+name, func(t *testing.T) {
				tellPair(t, func(s story, holder, standby *node) {
					survivor, dead, last := []*node{holder, standby}[i], []*node{standby, holder}[i], s.term()
					s.etcd.save()
					dead.powerOff()
					meanwhile(survivor)
					s.run(ttl)
					s.recoverAlone(survivor)
					if s.expect(2*ttl, 0, 0); survivor.answered["web"] <= last {
						t.Errorf("the term went from %d to %d", last, survivor.answered["web"])
					}
					s.expectCaughtUp()
					s.expectNoExcuse()
				})
			})
		}
	}
}

// The holder may still owe the standby a promise, and then takes the VIP afresh.
func TestARecoveryBesideALiveStandbyCostsLittle(t *testing.T) {
	tellPair(t, func(s story, holder, _ *node) {
		s.etcd.save()
		s.etcd.stopFor(time.Hour)
		s.run(ttl)
		s.recoverAlone(holder)
		s.expect(2*ttl, 0, 2*failover)
		s.expectCaughtUp()
		s.expectNoExcuse()
	})
}
