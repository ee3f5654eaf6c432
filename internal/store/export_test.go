package store

import (
	"time"

	"github.com/vipd-project/vipd/internal/diag"
)

// PageSize is how many keys one page of a list has.
const PageSize = pageSize

// Next names the endpoint that the next call goes to first.
func (s *Store) Next() string {
	conns, _, _ := s.router.usable()
	return conns[0].endpoint.name
}

// Judge returns the warnings that follow from a status at some time.
func (st Status) Judge(now time.Time) []diag.Warning { return st.judge(now) }

// TokenLife is how long a JWT has left.
var TokenLife = tokenLife
