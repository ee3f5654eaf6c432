package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// PatroniRole is what a patroni check asks a member to be.
type PatroniRole string

// The roles.
const (
	RolePrimary  PatroniRole = "primary"
	RoleReplica  PatroniRole = "replica"
	RoleReadable PatroniRole = "readable"
)

// Exclusive reports whether the check passes on one node at a time, and serving
// from any other does harm.
func (c *Check) Exclusive() bool { return c != nil && c.Role == RolePrimary }

func parsePatroniURL(s string) (*url.URL, error) {
	if _, ok := truth(s); ok {
		return nil, errors.New(`takes the address of Patroni's REST API; write it like "http://127.0.0.1:8008"`)
	}
	u, err := parseCheckURL(s)
	if err != nil {
		return nil, err
	}
	if u.Path = strings.TrimSuffix(u.Path, "/"); u.Path != "" || u.RawQuery != "" {
		return nil, errors.New(`takes no path or query; write it like "http://127.0.0.1:8008", and set role`)
	}
	return u, nil
}

var (
	sizePattern = regexp.MustCompile(`^(\d{1,18})[\s\pZ]*(?:([kmgt])i?b|b?)$`)
	sizeKind    = word("size", parseSize)
)

// parseSize counts in powers of 1,024, as PostgreSQL and Patroni do.
func parseSize(s string) (int64, error) {
	if m := sizePattern.FindStringSubmatch(strings.ToLower(s)); m != nil {
		n, _ := strconv.ParseInt(m[1], 10, 64) // 18 digits fit
		if shift := 10 * strings.Index(" kmgt", m[2]); n > 0 && n <= 1<<50>>shift {
			return n << shift, nil
		}
	}
	return 0, fmt.Errorf(`%q is not a size from 1 byte to 1024TB; write it like "16MB"`, s)
}

func finishPatroni(v *value, c *Check) {
	if v.need("role"); c.Role != RolePrimary {
		return
	}
	v.forbid(`does not apply to role = "primary"`, "max_lag")
	if !v.has("rise") {
		c.Rise = 1 // nobody else can serve meanwhile
	}
}
