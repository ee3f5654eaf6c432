package record

// termLeap stands in for the terms that the other members gave out without the survivor.
// No Floor can, since no node that remembers them may be left.
const termLeap = 10_000

// Recovered returns the seat as a recovery of etcd leaves it. With no witnesses it is
// taken the slow way, which waits until a holder that depends on etcd has stopped.
func (s Seat) Recovered() Seat {
	s.Term, s.Instance = s.Term+termLeap, ""
	if s.Referee == "" { // otherwise the link decides, and only a witness may ask it
		s.Witnesses = nil
	}
	return s
}
