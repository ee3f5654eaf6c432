// Package agent joins the parts of vipd, and alone knows them all. Configuration,
// health and etcd go in; package elect decides; the kernel and the network are
// told what should be true; status comes out.
//
// The election runs on its own goroutine and moves the fence itself, so nothing
// in the agent's loop can delay a beat or a release.
package agent

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/announce/bgp"
	"github.com/vipd-project/vipd/internal/announce/route"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/driver"
	"github.com/vipd-project/vipd/internal/elect/peer"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/logging"
)

// Agent is a running vipd.
type Agent struct {
	log     *logging.Log
	started time.Time

	store      *store.Store
	peers      *peer.Conn // nil for a node that stands alone
	election   *driver.Driver
	registry   *registry.Registry
	sources    *dynaddr.Keeper
	checks     *health.Monitor[string]
	links      *netif.Links
	guard      *guard
	addresses  *netif.Addresses
	farm       *service.Farm
	speaker    *bgp.Speaker
	routes     *route.Table
	announcers map[config.Method]announce.Announcer
	hooks      *notify.Hooks
	templates  *notify.Templates
	prober     *arp.Prober
	network    *crew // the parts that serve VIPs

	inbox     inbox
	calls     chan func()
	picture   atomic.Pointer[picture]
	reloading sync.Mutex // so that the file read last is the one in force

	// The rest belongs to the loop.
	file        *config.Config // as loaded
	cfg         *config.Config // with the VIPs added at run time
	digest      map[string]string
	peerAddress netip.AddrPort
	vips        map[string]*vip
	owned       map[string]diag.Reason // by VIP
	wants       elect.Wants
	holds       []elect.Hold
	serving     serving
	balancing   balancing
	snat        *netif.SourceNAT // nil until a VIP has snat_sources
	snatErr     error            // why one that is needed could not be opened
	drain       *record.Drain
	stopping    bool
	published   published
	timers      timers
}
