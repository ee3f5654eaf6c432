package dynaddr

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/record"
)

const (
	// resolveInterval stands in for the record's TTL, which package net does not tell.
	resolveInterval = 5 * time.Second
	maxResolved     = 64
)

// lookup returns a name's addresses of one family, "ip4" or "ip6".
type lookup func(ctx context.Context, family, name string) ([]netip.Addr, error)

// systemLookup returns no error when the name or its records do not exist.
func systemLookup(ctx context.Context, family, name string) ([]netip.Addr, error) {
	// Without StrictErrors, a time-out goes on to the next search domain.
	resolver := net.Resolver{PreferGo: true, StrictErrors: true}
	addrs, err := resolver.LookupNetIP(ctx, family, name)
	if _, otherFamily := errors.AsType[*net.AddrError](err); otherFamily {
		return nil, nil
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return nil, nil
		}
		return nil, errors.New(dns.Err[strings.LastIndex(dns.Err, ":")+1:]) // without the sockets' addresses
	}
	return addrs, err
}

type resolver struct {
	name   string
	lookup lookup
}

// ask looks each family up by itself. Asked for both, package net returns one
// with no error when the other times out, and the VIP would lose an address.
func (r resolver) ask(ctx context.Context, last record.Binding, _ bool) answer {
	name := r.name
	if strings.Contains(name, ".") {
		name = strings.TrimSuffix(name, ".") + "." // keeps a search domain's wildcard from answering
	}
	var (
		found   []netip.Prefix
		failure error
	)
	for _, family := range []string{"ip4", "ip6"} {
		addrs, err := r.lookup(ctx, family, name)
		if err != nil {
			failure = fmt.Errorf("looking up %s: %s", r.name, strings.TrimSpace(err.Error()))
			addrs = lastAnswer(last, family)
		}
		for _, addr := range addrs {
			// Blocklists answer 0.0.0.0, and /etc/hosts has 127.0.1.1.
			if addr = addr.Unmap(); addr.IsGlobalUnicast() {
				found = append(found, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	slices.SortFunc(found, netip.Prefix.Compare)
	found = slices.Compact(found)

	result := answer{next: resolveInterval, err: failure}
	switch {
	case len(found) > maxResolved:
		result.err = fmt.Errorf("%s has %d addresses; the limit is %d", r.name, len(found), maxResolved)
	case len(found) > 0:
		result.binding = &record.Binding{Source: record.FromDNS, From: r.name, Addresses: found}
	case failure == nil:
		result.err = fmt.Errorf("%s does not exist, or has no usable address", r.name)
	}
	return result
}

func lastAnswer(last record.Binding, family string) []netip.Addr {
	var addrs []netip.Addr
	for _, prefix := range last.Addresses {
		if last.Source == record.FromDNS && prefix.Addr().Is4() == (family == "ip4") {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}
