// Package agent joins the parts of vipd, and alone knows them all. It decides
// nothing: its loop gathers facts from the parts, has package plan step, and gives
// the parts the result.
//
// The election runs on its own goroutine and moves the fence itself, so nothing
// in the agent's loop can delay a beat or a release.
package agent

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vipd-project/vipd/internal/agent/plan"
	"github.com/vipd-project/vipd/internal/announce"
	"github.com/vipd-project/vipd/internal/announce/arp"
	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/elect/driver"
	"github.com/vipd-project/vipd/internal/elect/peer"
	"github.com/vipd-project/vipd/internal/health"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/netif/relay"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/registry/dynaddr"
	"github.com/vipd-project/vipd/internal/service"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/logging"
	"github.com/vipd-project/vipd/internal/sys/reexec"
)

// Agent is a running vipd.
type Agent struct {
	log     *logging.Log
	started time.Time
	program reexec.Program
	inPlace bool // it has gone on from a checkpoint

	store      *store.Store
	peers      *peer.Conn // nil for a node that stands alone
	election   *driver.Driver
	registry   *registry.Registry
	sources    *dynaddr.Keeper
	checks     *health.Monitor[string]
	links      *netif.Links
	fence      *fenceOwner
	addresses  *netif.Addresses
	routing    *netif.Routing
	terms      *termFile
	relays     *relay.Relays
	referees   *arp.Referees
	farm       *service.Farm
	announcers map[config.Method]announce.Announcer
	hooks      *notify.Hooks
	farmHooks  *notify.ServerHooks
	templates  *notify.Templates

	configureFence func(failover time.Duration, links fence.Links)
	prober         *arp.Prober
	reacher        *arp.Reacher
	network        *runGroup // the parts that serve VIPs

	inbox          inbox
	calls          chan func()
	restarts       chan restartOrder
	snapshot       atomic.Pointer[snapshot]
	pendingRestart atomic.Pointer[[]string] // the keys that the last reload could not apply
	reloading      sync.Mutex               // so that the file read last is the one in force

	// The rest belongs to the loop.
	file     *config.Config // as loaded
	digest   map[string]string
	secrets  config.Secrets
	plan     *plan.State
	host     plan.Host    // as last gathered
	holds    []elect.Hold // as last told
	desired  plan.Desired // as last applied
	balanced service.Input
	servers  registry.ServerRecords
	nat      sourceNAT
	moves    api.Counts
	doubt    time.Time      // checks have been hurried for it
	shared   []diag.Warning // as last published
	role     string
	halted   bool // for a restart in place

	definitions map[string]string // of the file's checks and services
}
