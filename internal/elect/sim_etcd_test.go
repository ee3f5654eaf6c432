package elect_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
)

// etcd is a model of what vipd relies on: revisions, transactions, leases and
// ordered watches. A lease may lapse at any time, as a real one can seem to.
type etcd struct {
	*world
	state
	epoch     int // rises with each restore
	log       []elect.Update
	compacted int // how much of the log a watch can no longer start in
	downUntil time.Duration
	full      bool   // the NOSPACE alarm is on
	term      uint64 // rises with each new leader
	lastLease int64
	saved     *state

	giveUpAfter time.Duration // how long a client waits for a slow write
}

// state is what a snapshot of etcd holds.
type state struct {
	cluster  uint64
	revision int64
	keys     map[string]record.Entry
	leases   map[int64]lease
}

type lease struct{ ttl, expires time.Duration }

const leaseTick = 250 * time.Millisecond

var clutter = regexp.MustCompile(`"(v|instance|address|at|name|key)":("[^"]*"|\d+),?`)

func newEtcd(w *world) *etcd {
	e := &etcd{world: w, state: state{1, 1, map[string]record.Entry{}, map[int64]lease{}}, giveUpAfter: 100 * time.Millisecond}
	w.after(leaseTick, e.tick)
	return e
}

func (e *etcd) serves(n *node) bool {
	return e.downUntil <= e.now && n.etcdCutUntil <= e.now && !e.lacksAMember()
}

// tick renews, expires and grants leases, and wakes the watches that had to wait.
func (e *etcd) tick() {
	e.after(leaseTick, e.tick)
	if e.lacksAMember() {
		e.term++
		e.downUntil = max(e.downUntil, e.now+leaseTick+e.upTo(time.Second)) // and then they elect a leader
	}
	for _, id := range slices.Sorted(maps.Keys(e.leases)) {
		if l := e.leases[id]; e.downUntil > e.now {
			e.leases[id] = lease{l.ttl, e.downUntil + l.ttl} // a new leader restarts every lease
		} else if l.expires < e.now {
			e.revoke(id)
		}
	}
	for _, n := range e.nodes {
		if p := n.process; p != nil {
			e.keepAlive(p)
			e.stream(p)
		}
	}
}

func (e *etcd) keepAlive(p *process) {
	if !e.serves(p.node) || p.pausedUntil > e.now {
		return
	}
	if _, alive := e.leases[p.lease]; !alive {
		e.lastLease++
		id := e.lastLease
		p.lease = id
		p.post(func() { p.machine.Leased(id) })
	}
	if _, alive := e.leases[p.lease]; !alive || !p.ailing {
		e.leases[p.lease] = lease{p.ttl, e.now + p.ttl}
	}
}

func (e *etcd) revoke(id int64) {
	delete(e.leases, id)
	var ops []elect.Op
	for _, key := range slices.Sorted(maps.Keys(e.keys)) {
		if id != 0 && e.keys[key].Lease == id {
			ops = append(ops, elect.Op{Key: key})
		}
	}
	e.commit(elect.Write{Ops: ops})
}

func (e *etcd) commit(w elect.Write) elect.Outcome {
	if len(w.If) > 128 || len(w.Ops) > 128 {
		e.fail("a transaction of %d comparisons and %d operations is more than etcd takes", len(w.If), len(w.Ops))
	}
	for _, c := range w.If {
		if has := e.keys[c.Key]; c.Value == "" && has.Modified != c.Revision || c.Value != "" && string(has.Value) != c.Value {
			return elect.Refused
		}
	}
	if slices.ContainsFunc(w.Ops, func(op elect.Op) bool { _, ok := e.leases[op.Lease]; return op.Lease != 0 && !ok }) {
		return elect.Unknown
	}
	u := record.Update{Cluster: e.cluster, Revision: e.revision + 1}
	for _, op := range w.Ops {
		old, exists := e.keys[op.Key]
		r := record.Entry{Key: op.Key, Value: op.Value, Created: old.Created, Modified: u.Revision, Lease: op.Lease, Deleted: op.Value == nil}
		if r.Deleted {
			delete(e.keys, op.Key)
		} else {
			if !exists {
				r.Created = u.Revision
			}
			e.keys[op.Key] = r
		}
		if exists || !r.Deleted {
			u.Entries = append(u.Entries, r)
			if e.story != nil && !strings.HasPrefix(op.Key, record.HistoryPrefix) {
				e.tell("  etcd r%d %s %s", u.Revision, op.Key, brief(op.Value))
			}
		}
	}
	if len(u.Entries) > 0 {
		e.revision, e.log = u.Revision, append(e.log, elect.Decode(u))
		for _, n := range e.nodes {
			if n.process != nil {
				e.stream(n.process)
			}
		}
	}
	return elect.Committed
}

// stream sends a process the next steps of its list-then-watch, in order.
func (e *etcd) stream(p *process) {
	if !e.serves(p.node) || max(p.watchStalledUntil, p.noReadsUntil) > e.now {
		return
	}
	var updates []elect.Update
	if p.watched < e.compacted || p.watchEpoch != e.epoch {
		list := record.Update{Snapshot: true, Cluster: e.cluster, Revision: e.revision}
		for _, key := range slices.Sorted(maps.Keys(e.keys)) {
			list.Entries = append(list.Entries, e.keys[key])
		}
		updates = append(updates, elect.Decode(list))
	} else {
		updates = e.log[p.watched:]
	}
	epoch := e.epoch
	p.watched, p.watchEpoch = len(e.log), epoch
	for _, u := range updates {
		p.watchArrives = max(p.watchArrives, e.now+e.latency())
		e.after(p.watchArrives-e.now, func() {
			p.post(func() {
				p.machine.Observe(p.clock(), u)
				p.view.Apply(u)
				p.noteHistory()
				if u.Snapshot {
					p.epoch, p.updates = epoch, nil
				}
				p.updates = append(p.updates, u)
			})
		})
	}
}

// request carries a request to etcd and its reply back. Either may be late or lost.
func (e *etcd) request(p *process, delay time.Duration, serve func() (reply func())) {
	if !e.serves(p.node) || e.chance(e.noise.loss) {
		return
	}
	e.after(delay, func() {
		if e.downUntil > e.now {
			return
		}
		if reply := serve(); !e.chance(e.noise.loss) {
			e.after(e.latency(), func() { p.post(reply) })
		}
	})
}

func (e *etcd) write(p *process, w elect.Write) {
	delay := e.latency()
	if p.writesLateUntil > e.now {
		delay += p.writesLateUntil - e.now
	} else if e.chance(e.noise.latePut) && changes(w, e.noise.lateKeys) {
		delay += e.upTo(e.noise.longest)
	}
	// The client gives up on a slow write, which may still land, and then hears no more of it.
	givenUp := delay > 200*time.Millisecond
	unknown := func() { p.post(func() { p.machine.WriteDone(p.clock(), w.Ticket, elect.Unknown) }) }
	e.request(p, delay, func() func() {
		outcome := elect.Unknown
		if !e.full && p.noWritesUntil <= e.now {
			outcome = e.commit(w)
		}
		return func() {
			if !givenUp {
				p.machine.WriteDone(p.clock(), w.Ticket, outcome)
			}
		}
	})
	if !e.serves(p.node) {
		e.after(p.ttl, unknown) // it hangs until the driver gives up, which may be long after etcd is back
	} else if givenUp {
		e.after(e.giveUpAfter, unknown)
	}
}

func changes(w elect.Write, prefix string) bool {
	return slices.ContainsFunc(w.Ops, func(op elect.Op) bool { return strings.HasPrefix(op.Key, prefix) })
}

func (e *etcd) read(p *process, r elect.Read) {
	if p.noReadsUntil > e.now {
		return
	}
	e.request(p, e.latency(), func() func() {
		result := elect.ReadResult{Cluster: e.cluster, RaftTerm: e.term, Revision: e.revision}
		for key, r := range e.keys {
			if name, ok := strings.CutPrefix(key, record.SeatPrefix); ok && r.Modified > result.SeatRevision {
				result.Seat, result.SeatRevision, result.SeatValue = name, r.Modified, string(r.Value)
			}
		}
		return func() {
			p.machine.ReadDone(p.clock(), r, result)
			p.noteHistory()
		}
	})
}

// revokeAll is what a leader does that wakes from a stall.
func (e *etcd) revokeAll() {
	e.tell("a stalled etcd leader revokes every lease")
	for _, id := range slices.Sorted(maps.Keys(e.leases)) {
		e.after(e.upTo(100*time.Millisecond), func() { e.revoke(id) })
	}
}

// fill raises or clears the NOSPACE alarm.
func (e *etcd) fill(full bool) {
	e.full = full
	for _, n := range e.nodes {
		n.reload()
	}
}

func (e *etcd) save() {
	e.saved = &state{e.cluster, e.revision, maps.Clone(e.keys), maps.Clone(e.leases)}
}

// restore goes back to the last snapshot, or without one to nothing.
func (e *etcd) restore(newCluster bool) {
	e.epoch++
	if e.saved == nil {
		e.saved = &state{e.cluster, 1, map[string]record.Entry{}, map[int64]lease{}}
	}
	e.state, e.saved = *e.saved, nil
	if newCluster {
		e.cluster += uint64(e.epoch)
	}
	e.changeLeader()
}

// recover is `vipctl etcd recover --force` on a member that has what was last saved.
func (e *etcd) recover() {
	e.restore(true)
	e.tell("etcd is recovered from r%d", e.revision)
	clear(e.leases)
	for _, key := range slices.Sorted(maps.Keys(e.keys)) {
		if entry := e.keys[key]; entry.Lease != 0 {
			e.revision++
			delete(e.keys, key)
		} else if strings.HasPrefix(key, record.SeatPrefix) {
			e.revision++
			entry.Value, entry.Modified = record.Encode(record.Read[record.Seat](entry).Recovered()), e.revision
			e.keys[key] = entry
		}
	}
}

// changeLeader is an election too quick for a read to miss. It restarts every lease.
func (e *etcd) changeLeader() {
	e.term++
	for id, l := range e.leases {
		e.leases[id] = lease{l.ttl, e.now + l.ttl}
	}
}

// brief leaves out of a record what does not help the story.
func brief(value []byte) string {
	if value == nil {
		return "deleted"
	}
	return strings.ReplaceAll(clutter.ReplaceAllString(string(value), ""), `"`, "")
}
