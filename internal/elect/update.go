package elect

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

// Update is a step of the list-then-watch with its records decoded. Several Views can share them.
type Update struct {
	record.Update
	changes []func(*View) // one for each entry
}

// Decode reads an update's records.
func Decode(u record.Update) Update {
	changes := make([]func(*View), len(u.Entries))
	for i, e := range u.Entries {
		changes[i] = decode(e)
	}
	return Update{u, changes}
}

// Apply brings the View up to an update.
func (v *View) Apply(u Update) {
	if u.Snapshot {
		*v = View{Cluster: u.Cluster}
	}
	for _, change := range u.changes {
		change(v)
	}
	v.Revision = u.Revision
}

func decode(e record.Entry) func(*View) {
	kind, name, _ := strings.Cut(e.Key, "/")
	switch kind + "/" {
	case record.MemberPrefix:
		if r := read[record.Member](e); name != "" { // which stands for nobody
			if r != nil {
				r.Text = string(e.Value)
			}
			return func(v *View) { set(&v.Members, name, r) }
		}
	case record.SeatPrefix:
		r := read[record.Seat](e)
		if boundTimers(r); r != nil {
			r.Text = string(e.Value)
		}
		return func(v *View) { set(&v.Seats, name, r) }
	case record.FloorPrefix:
		r := read[record.Floor](e)
		return func(v *View) { set(&v.Floors, name, r) }
	case record.DrainPrefix:
		r := read[record.Drain](e)
		return func(v *View) { set(&v.Drains, name, r) }
	case record.RequestPrefix:
		r := read[record.Request](e)
		return func(v *View) { set(&v.Requests, name, r) }
	case record.ReportPrefix:
		r := read[record.Report](e)
		if r != nil {
			r.Raw, r.Amended = e.Value, e.Amended
		}
		return func(v *View) { set(&v.Reports, name, r) }
	case record.ClaimPrefix:
		if addr, err := netip.ParseAddr(name); err == nil && claimKey(addr) == e.Key {
			r := read[record.Claim](e)
			if r != nil {
				r.Text = string(e.Value)
			}
			return func(v *View) { set(&v.Claims, addr, r); v.claimed = nil }
		}
	case record.CampaignPrefix:
		vip, _, _ := strings.Cut(name, "/")
		r := read[record.Campaign](e)
		if r != nil {
			r.Key = e.Key
		}
		return func(v *View) { v.requeue(vip, e.Key, r) }
	case record.HistoryPrefix:
		if r := read[record.Move](e); r != nil && !r.Foreign() {
			return func(v *View) { v.remember(r) }
		}
	case record.PeerKeyKey + "/":
		r := read[record.PeerKey](e)
		return func(v *View) { v.key = r }
	}
	return func(*View) {}
}

// read returns nil for a deletion.
func read[T any, P record.Pointer[T]](e record.Entry) *T {
	if e.Deleted {
		return nil
	}
	return record.Read[T, P](e)
}

func set[K comparable, T any](records *map[K]*T, key K, r *T) {
	if r == nil {
		delete(*records, key)
	} else {
		put(records, key, r)
	}
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// requeue puts a campaign in its place, or given nil takes the one with that key out.
func (v *View) requeue(vip, key string, c *record.Campaign) {
	queue := slices.DeleteFunc(slices.Clone(v.Campaigns[vip]), func(c *record.Campaign) bool { return c.Key == key })
	if c != nil {
		queue = append(queue, c)
		slices.SortStableFunc(queue, func(a, b *record.Campaign) int { return cmp.Compare(a.Created, b.Created) })
	}
	if put(&v.Campaigns, vip, queue); len(queue) == 0 {
		delete(v.Campaigns, vip)
	}
}

func (v *View) remember(move *record.Move) {
	moves := append(slices.Clone(v.History[move.VIP]), move)
	slices.SortStableFunc(moves, record.CompareMoves)
	put(&v.History, move.VIP, moves[max(0, len(moves)-record.HistorySlots):])
}

// boundTimers keeps a seat that was written by hand from making a node spin, or wait for ever.
func boundTimers(s *record.Seat) {
	if s != nil && s.Holder != "" {
		s.Failover = min(max(s.Failover, config.MinFailover), config.MaxFailover)
		s.TTL = min(max(s.TTL, config.MinTTL), config.MaxTTL)
		s.Wait = min(max(s.Wait, 0), config.MaxTTL)
	}
}
