package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/sys/paths"
)

// Where things are unless the file says otherwise.
const (
	DefaultPath     = "/etc/vipd/vipd.toml"
	DefaultStateDir = "/var/lib/vipd"

	defaultPeerPort = 9475
	maxSocketPath   = 107 // sun_path, less the closing NUL
)

// The limits of failover and of ttl.
const (
	MinFailover = 30 * time.Millisecond
	MaxFailover = 30 * time.Second
	MinTTL      = 2 * time.Second
	MaxTTL      = 10 * time.Minute
)

var configKind = tableOf([]key[Config]{
	field("node", nameKind, func(c *Config) *string { return &c.Node },
		"This node's name, unique in the cluster.").unset("the short host name").with(perHost | needsRestart),
	field("cluster", nameKind, func(c *Config) *string { return &c.Cluster },
		"Keeps clusters that share one etcd apart.").or("default").with(needsRestart),
	field("failover", duration(MinFailover, MaxFailover), func(c *Config) *time.Duration { return &c.Failover },
		"How long a holder may be silent before it is replaced.").or("500ms"),
	pairField("peer_address", word("IP address, port or both", parsePeerAddress).showing(showPeerAddress),
		func(c *Config, ap netip.AddrPort) { c.PeerAddress, c.PeerPort = ap.Addr(), ap.Port() },
		func(c *Config) netip.AddrPort { return netip.AddrPortFrom(c.PeerAddress, c.PeerPort) },
		"Where the other nodes send their UDP beats: `\"192.0.2.1\"`, `\":9475\"` or both together.").
		or(fmt.Sprint(":", defaultPeerPort)).unset("the host's address towards etcd, port 9475").with(perHost | needsRestart),
	field("control_socket", pathKind, func(c *Config) *string { return &c.ControlSocket },
		"The Unix socket that `vipctl` uses. Under the packaged unit, `vipctl` finds another by itself.").or(paths.DefaultSocket).with(perHost | needsRestart),
	field("state_dir", pathKind, func(c *Config) *string { return &c.StateDir },
		"Holds what must outlast a restart, including the data of the embedded etcd.").or(DefaultStateDir).with(perHost | needsRestart),
	field("http", word("host:port", parseListen), func(c *Config) *string { return &c.HTTP },
		"Serves `/metrics`, `/healthz`, `/status` and `/vip/NAME`, read-only and without authentication.").unset("off").with(perHost | needsRestart),
	field("log_level", levelKind, func(c *Config) *slog.Level { return &c.LogLevel },
		"The least level that is logged.").or("info").with(perHost),
	field("log_format", oneOf(LogText, LogJSON), func(c *Config) *LogFormat { return &c.LogFormat },
		"The form of log lines.").or("text").with(perHost | needsRestart),

	field("etcd", inline(etcdKind), func(c *Config) *Etcd { return &c.Etcd },
		"Where etcd is. With neither `endpoints` nor `members`, vipd stands alone on an embedded etcd that opens no port. A reload applies a change of `members` or `secret_file`; any other needs a restart, and so does a change to or from `members`.").
		or(emptyTable),
	field("vip", namedOf(vipKind), func(c *Config) *map[string]*VIP { return &c.VIPs },
		"A group of addresses that move together. It takes one of `addresses`, `resolve`, `dhcp` and `pool`, or none if it has hooks.").or(emptyTable),
	field("pool", namedOf(poolKind), func(c *Config) *map[string]*Pool { return &c.Pools },
		"A stock of addresses for VIPs to draw on.").or(emptyTable),
	field("check", namedOf(nodeCheckKind), func(c *Config) *map[string]*Check { return &c.Checks },
		"A health check, for a VIP's `require`. It takes one of `http`, `tcp`, `udp`, `dns`, `grpc`, `ping`, `exec`, `process`, `file`, `link`, `etcd_key` and `patroni`.").or(emptyTable),
	field("service", namedOf(serviceKind), func(c *Config) *map[string]*Service { return &c.Services },
		"A balanced service. It takes one of `vip` and `address`, and one of `port` and `fwmark`.").or(emptyTable),
	field("ipvs", inline(ipvsKind), func(c *Config) *IPVS { return &c.IPVS },
		"Settings that concern all services.").or(emptyTable),
	field("bgp", bgpKind, func(c *Config) **BGP { return &c.BGP },
		"This node's BGP speaker, for `announce = [\"bgp\"]`.").with(perHost),
	field("route", inline(routeKind), func(c *Config) *Route { return &c.Route },
		"Where `announce = [\"route\"]` puts its routes, for BIRD or FRR to export.").or(emptyTable).with(perHost),
	field("template", namedOf(templateKind), func(c *Config) *map[string]*Template { return &c.Templates },
		"A file rendered from the cluster's state on every node.").or(emptyTable),
}, finishConfig)

var levelKind = word("`\"debug\"`, `\"info\"`, `\"warn\"`, `\"error\"`", func(s string) (level slog.Level, _ error) {
	if level.UnmarshalText([]byte(strings.TrimSuffix(strings.ToLower(s), "ing"))) != nil {
		return 0, fmt.Errorf(`%q is not one of "debug", "info", "warn" or "error"`, s)
	}
	return level, nil
}).showing(func(l slog.Level) string { return strings.ToLower(l.String()) })

func parsePeerAddress(s string) (netip.AddrPort, error) {
	hp, err := parseHostPort(s)
	if a, _ := netip.ParseAddr(hp.Host); err == nil && (hp.Host == "" || a.IsUnspecified()) {
		return netip.AddrPortFrom(netip.Addr{}, cmp.Or(hp.Port, defaultPeerPort)), nil
	}
	return parseAddrPort(s, defaultPeerPort)
}

func showPeerAddress(ap netip.AddrPort) string {
	if !ap.IsValid() {
		return fmt.Sprint(":", ap.Port())
	}
	return ap.String()
}

func parseListen(s string) (string, error) {
	if on, ok := truth(s); s == "" || ok && !on {
		return "", nil
	}
	hp, err := parseHostPort(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(s), "http://"), "/"))
	if err == nil && hp.Port == 0 {
		err = errors.New(`needs a port, as in "127.0.0.1:9476"`)
	}
	return hp.join(), err
}

func finishConfig(v *value, c *Config) {
	if !v.has("node") {
		var err error
		if c.Node, err = hostName(); err != nil {
			v.errorf(`the host's name will not do as the node's (%v); set node = "NAME"`, err)
		}
	}
	if len(c.ControlSocket) > maxSocketPath {
		v.at("control_socket").errorf("%s is longer than %d bytes, the kernel's limit for a socket", c.ControlSocket, maxSocketPath)
	}
	for _, check := range c.AllChecks() {
		if check.Kind == CheckEtcdKey {
			check.OwnName, check.Equals = check.Equals == "", cmp.Or(check.Equals, c.Node)
		}
	}
	checkAcrossTables(v, c)
}

func hostName() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	short, _, _ := strings.Cut(host, ".")
	return ParseName(short)
}
