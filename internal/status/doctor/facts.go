package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/netif"
)

// lookupLimit bounds the resolving of all of etcd's names, and that of the checks'.
const lookupLimit = 5 * time.Second

// facts are all that the rules go by.
type facts struct {
	cfg       *config.Config
	status    *api.Status
	vips      map[string]*config.VIP
	rebalance map[string]string
	commits   map[string]time.Duration

	// root is the host's files from "/", for the kernel's and the network
	// managers' state. Which of them matter depends on what others say.
	root       fs.FS
	privileged bool            // running as root
	unfit      error           // the capability or nftables support that is missing
	readOnly   map[string]bool // of the paths that the daemon may have to write

	endpoints    map[string][]netip.Addr // etcd's, resolved
	targets      map[string][]netip.Addr // the hosts that VIPs' checks ask, resolved
	ways         []way                   // back to the VIPs' clients
	links        []link                  // those that VIPs go on
	answers      []answer                // from other machines, for our VIPs
	certificates []certificate
	commands     []command

	gaps []error // each reads on from "could not"
}

func gather(ctx context.Context, p Patient) *facts {
	cfg := p.Config
	f := &facts{
		cfg: cfg, status: p.Status, vips: p.VIPs, rebalance: p.Rebalance, commits: p.Commits,
		root: os.DirFS("/"), privileged: os.Geteuid() == 0, unfit: netif.Check(),
		readOnly: map[string]bool{}, certificates: readCertificates(cfg), commands: findCommands(cfg),
	}
	for _, path := range pathsWritten(cfg) {
		// AT_EACCESS counts capabilities, which plain access(2) drops.
		f.readOnly[path] = unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS) != nil
	}
	f.resolveEndpoints(ctx)
	f.resolveTargets(ctx)
	f.examineLinks(ctx)
	return f
}

func (f *facts) resolveEndpoints(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	f.endpoints = map[string][]netip.Addr{}
	for _, member := range f.cfg.Etcd.Members {
		f.endpoints[member.String()] = []netip.Addr{member.Addr()}
	}
	for _, endpoint := range f.cfg.Etcd.Endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Hostname() == "" {
			continue // not on the network
		}
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname())
		if err != nil {
			f.gaps = append(f.gaps, fmt.Errorf("resolve etcd's endpoint: %w", err))
		}
		for _, addr := range addrs {
			f.endpoints[u.Host] = append(f.endpoints[u.Host], addr.Unmap())
		}
	}
}

// read returns a small file's trimmed text, or nothing if it cannot be read.
func (f *facts) read(path string) string {
	data, _ := fs.ReadFile(f.root, strings.TrimPrefix(path, "/"))
	return strings.TrimSpace(string(data))
}

func (f *facts) exists(path string) bool {
	_, err := fs.Stat(f.root, strings.TrimPrefix(path, "/"))
	return err == nil
}
