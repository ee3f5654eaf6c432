package netif

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/netif/kernel"
	"github.com/vipd-project/vipd/internal/netif/plumbing"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

func sameTranslation(t, u plumbing.Translation) bool {
	return t.Addr == u.Addr && t.Link == u.Link && slices.Equal(t.Sources, u.Sources)
}

var snatTable = &nftables.Table{Name: "vipd_snat", Family: nftables.TableFamilyINet}

// SourceNAT keeps a list of translations in the kernel.
type SourceNAT struct {
	log     *slog.Logger
	changed func()
	nft     *kernel.NFT
	events  *netlink.Conn
	wake    wake.Signal

	mu    sync.Mutex
	want  []plumbing.Translation
	inUse map[netip.Addr]bool // by a rule or a flow
	ready map[netip.Addr]bool // has its rules
	err   error
}

// OpenSourceNAT returns a SourceNAT with an empty list. Run calls changed, which
// must not block, when there may be a new snapshot.
func OpenSourceNAT(log *slog.Logger, changed func()) (*SourceNAT, error) {
	n, err := kernel.OpenNFT()
	if err != nil {
		return nil, err
	}
	events, err := n.Events()
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return &SourceNAT{log: log, changed: changed, nft: n, events: events, wake: wake.NewSignal(), inUse: map[netip.Addr]bool{}}, nil
}

// Set makes want the exact list. It never blocks.
func (s *SourceNAT) Set(want []plumbing.Translation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.EqualFunc(s.want, want, sameTranslation) {
		return
	}
	s.want = slices.Clone(want)
	for _, t := range want {
		s.inUse[t.Addr] = true
	}
	s.wake.Send()
}

// Snapshot returns the present state.
func (s *SourceNAT) Snapshot() plumbing.SourceNAT {
	s.mu.Lock()
	defer s.mu.Unlock()
	return plumbing.SourceNAT{Ready: s.ready, InUse: maps.Clone(s.inUse), Err: s.err}
}

// Run does the work until ctx ends, then removes the translations.
func (s *SourceNAT) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return kernel.Watch(ctx, s.events, kernel.Concerns(snatTable.Name), func() { s.wake.Send() })
	})
	group.Go(func() error {
		var retry <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				s.Set(nil)
				return errors.Join(s.apply(), s.nft.Close())
			case <-s.wake:
			case <-retry:
			}
			if retry = nil; s.apply() != nil {
				retry = time.After(retryAfter)
			}
		}
	})
	return group.Wait()
}

func (s *SourceNAT) apply() error {
	s.mu.Lock()
	want, unused := s.want, s.unused()
	s.mu.Unlock()

	writeTranslations(s.nft, want)
	err := s.nft.Commit()
	ready := map[netip.Addr]bool{}
	if err == nil {
		for _, t := range want {
			ready[t.Addr] = true
		}
		err = forgetFlows(s.nft.Socket, unused)
	}
	if err != nil {
		err = fmt.Errorf("source NAT, which needs the kernel's nft_nat and nf_conntrack_netlink: %w", err)
	}

	s.mu.Lock()
	if err == nil {
		for addr := range s.unused() {
			if unused[addr] {
				delete(s.inUse, addr)
			}
		}
	}
	news := err != nil && s.err == nil
	s.ready, s.err = ready, err
	s.mu.Unlock()
	if news {
		s.log.Error("cannot set up source NAT", "err", err)
	}
	s.changed()
	return err
}

// unused returns the addresses that linger but are no longer wanted.
func (s *SourceNAT) unused() map[netip.Addr]bool {
	unused := maps.Clone(s.inUse)
	for _, t := range s.want {
		delete(unused, t.Addr)
	}
	return unused
}

// writeTranslations queues the table anew. Flows under way keep their translation.
func writeTranslations(n *kernel.NFT, want []plumbing.Translation) {
	n.DropTable(snatTable)
	if len(want) == 0 {
		return
	}
	n.AddTable(snatTable)
	chain := &nftables.Chain{
		Table: snatTable, Name: "postrouting", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPostrouting,
		Priority: new(*nftables.ChainPriorityNATSource - 10), // ahead of the host's own masquerading
	}
	n.AddChain(chain)
	for _, t := range want {
		v := kernel.VersionOf(t.Addr)
		name := make([]byte, unix.IFNAMSIZ)
		copy(name, t.Link)
		for _, source := range t.Sources {
			if kernel.VersionOf(source.Addr()) != v {
				continue
			}
			n.AddRule(chain,
				// Only forwarded traffic: the host's own, to etcd, must not depend on the fence.
				kernel.MatchMeta(expr.MetaKeyIIF, expr.CmpOpNeq, 0, 0, 0, 0),
				kernel.MatchMeta(expr.MetaKeyOIFNAME, expr.CmpOpEq, name...),
				kernel.MatchMeta(expr.MetaKeyNFPROTO, expr.CmpOpEq, v.Proto),
				v.Load(v.Source), kernel.Mask(net.CIDRMask(source.Bits(), t.Addr.BitLen())...), kernel.Equals(source.Masked().Addr().AsSlice()...),
				[]expr.Any{
					&expr.Immediate{Register: 1, Data: t.Addr.AsSlice()},
					&expr.NAT{Type: expr.NATTypeSourceNAT, Family: uint32(v.Proto), RegAddrMin: 1},
				})
		}
	}
}

// sweepSourceNAT removes a dead daemon's translations, and their flows.
func sweepSourceNAT(n *kernel.NFT) error {
	tables, err := n.Lib.ListTablesOfFamily(snatTable.Family)
	if err != nil || !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == snatTable.Name }) {
		return err
	}
	addrs := map[netip.Addr]bool{}
	rules, _ := n.Lib.GetRules(snatTable, &nftables.Chain{Name: "postrouting"}) // a damaged table must go all the same
	for _, rule := range rules {
		for _, e := range rule.Exprs {
			if value, ok := e.(*expr.Immediate); ok {
				addr, _ := netip.AddrFromSlice(value.Data)
				addrs[addr] = true
			}
		}
	}
	n.DropTable(snatTable)
	if err := n.Commit(); err != nil {
		return err
	}
	return forgetFlows(n.Socket, addrs)
}
