package announce

import (
	"net/netip"
	"time"
)

// Reach is who answers this host on one link.
type Reach struct {
	// Own are the addresses at which other nodes can ask this one on the link.
	Own []netip.Addr
	// Gateway is about the link's router, and Anybody about that router and the
	// other nodes together. Each is nil while there is nobody to ask, or no verdict yet.
	Gateway, Anybody *Answer
	// Deaf says that somebody used to answer, nobody does, and no other packet arrives either.
	Deaf bool
}

// Answer says whether questions on a link are answered.
type Answer struct {
	Answered bool
	Since    time.Time // when Answered last changed
	// AsOf is when the newest questioning began that bears Answered out: the one
	// answered, or the first of a whole run of questions that went unanswered.
	AsOf time.Time
}
