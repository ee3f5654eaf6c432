// Package diag names what can be wrong: why a node cannot hold a VIP, and what
// status and the doctor warn of.
package diag

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Code is the stable name of a Reason or a Warning.
type Code string

// Reason is a cause, for programs and for people.
type Reason struct {
	Code  Code      `json:"code"`
	Text  string    `json:"text"` // such as "check haproxy failing (connection refused)"
	Since time.Time `json:"since,omitzero"`
}

// Warning is something that is wrong now.
type Warning struct {
	Code    Code      `json:"code"`
	Message string    `json:"message"`
	Fix     string    `json:"fix,omitempty"` // where it has a better one than its code's
	VIP     string    `json:"vip,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

var fixes = map[Code]string{}

func define(code Code, fix string) Code {
	fixes[code] = fix
	return code
}

// Codes lists every code in the table.
func Codes() []Code { return slices.Sorted(maps.Keys(fixes)) }

// Fix returns what usually mends it, or "" if that depends on the case.
func (c Code) Fix() string { return fixes[c] }

// Because returns a Reason with this code.
func (c Code) Because(format string, args ...any) *Reason {
	return &Reason{Code: c, Text: fmt.Sprintf(format, args...)}
}
