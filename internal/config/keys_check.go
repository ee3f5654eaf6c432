package config

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const dnsPort = 53

var checkKeys = []key[Check]{
	urlKey(CheckHTTP, parseCheckURL, "Passes if a GET of this `http` or `https` URL is answered as `status` and `body` say.").with(private),
	targetKey(CheckTCP, hostPortKind, "Passes if a TCP connection opens."),
	targetKey(CheckUDP, hostPortKind, "Sends a datagram. Without `expect`, only an ICMP refusal fails it."),
	targetKey(CheckDNS, hostPortKind, "Passes if this DNS server answers `query` without an error. A node's check defaults to port 53."),
	targetKey(CheckGRPC, hostPortKind, "Passes if gRPC's health protocol says `SERVING`."),
	targetKey(CheckPing, pingKind, "Passes if this host answers an ICMP echo request. In a service's check, `true` stands for each server."),
	field("exec", commandKind, func(c *Check) *Command { return &c.Exec },
		"Passes if the command exits 0.").with(private),
	field("process", word("program name", parseProcess), func(c *Check) *string { return &c.Process },
		"Passes while a process has exactly this name."),
	field("file", pathKind, func(c *Check) *string { return &c.File },
		"Passes while this path exists, or while its content is as `expect` and `reject` say."),
	field("link", linkKind, func(c *Check) *string { return &c.Link },
		"Passes while this link is up and has carrier.").with(perHost),
	field("etcd_key", lineKind, func(c *Check) *string { return &c.EtcdKey },
		"Passes while this key holds `equals`. It is watched, so it takes no timers, and it keeps its last result while etcd is down."),
	urlKey(CheckPatroni, parsePatroniURL, "Passes while the member with this REST API has `role`."),

	field("status", setOf("list of status codes", integer(100, 599)), func(c *Check) *[]int { return &c.Status },
		"For `http`: the codes that pass.").unset("any 2xx"),
	field("body", regexpKind, func(c *Check) **regexp.Regexp { return &c.Body },
		"For `http`: must match somewhere in the body."),
	field("body_md5", word("MD5 sum", parseMD5), func(c *Check) *string { return &c.BodyMD5 },
		"For `http`: the whole body must have this sum, the 32 digits that `md5sum` prints."),
	field("host", lineKind, func(c *Check) *string { return &c.Host },
		"For `http`, `patroni` and `grpc`: the host to ask for, and the TLS server name.").unset("that of the target"),
	field("ca_file", pathKind, func(c *Check) *string { return &c.CAFile },
		"For `https`, and `grpc` with `tls`: the authority to trust.").unset("the system's"),
	field("insecure", boolKind, func(c *Check) *bool { return &c.Insecure },
		"For `https`, and `grpc` with `tls`: accepts any certificate.").or(false),
	field("send", bytesKind, func(c *Check) *string { return &c.Send },
		"For `udp`: the datagram's content.").with(private),
	field("expect", regexpKind, func(c *Check) **regexp.Regexp { return &c.Expect },
		"For `udp` and `file`: must match somewhere in the reply, or in the file."),
	field("reject", regexpKind, func(c *Check) **regexp.Regexp { return &c.Reject },
		"For `file`: must match nowhere in it. Without `expect`, a missing file passes."),
	field("query", word("DNS name", parseQuery), func(c *Check) *string { return &c.Query },
		"For `dns`, and required there: the name to ask for."),
	field("service", lineKind, func(c *Check) *string { return &c.Service },
		"For `grpc`: the service to ask about.").unset("the whole server"),
	field("tls", boolKind, func(c *Check) *bool { return &c.TLS },
		"For `grpc`: connects with TLS.").or(false).with(addedLater),
	field("equals", lineKind, func(c *Check) *string { return &c.Equals },
		"For `etcd_key`: the value that passes.").unset("the node's name, in any case and with any domain").with(perHost),
	field("role", oneOf(RolePrimary, RoleReplica, RoleReadable), func(c *Check) *PatroniRole { return &c.Role },
		"For `patroni`, and required there. `readable` is either of the others."),
	field("max_lag", sizeKind, func(c *Check) *int64 { return &c.MaxLag },
		"For `patroni`: how far a replica may be behind, in bytes or like `\"16MB\"`.").unset("any"),

	field("interval", duration(10*time.Millisecond, day), func(c *Check) *time.Duration { return &c.Interval },
		"The time between runs.").or("1s"),
	field("retry_interval", optional(duration(10*time.Millisecond, day)), func(c *Check) *time.Duration { return &c.RetryInterval },
		"The wait from the end of a failed run to the next, while the check still passes.").unset("the next run is at its usual time"),
	field("timeout", duration(time.Millisecond, day), func(c *Check) *time.Duration { return &c.Timeout },
		"How long a run may take. It must not exceed `interval`.").unset("`\"1s\"`, or `interval` if that is less"),
	field("rise", integer(1, 1000), func(c *Check) *int { return &c.Rise },
		"Successes in a row that make a failing check pass. The very first result counts at once. With `role = \"primary\"` the default is 1.").or(2),
	field("fall", integer(1, 1000), func(c *Check) *int { return &c.Fall },
		"Failures in a row that make a passing check fail.").or(3),
}

var (
	serverCheckKind = tableOf(checkKeys, finishCheck)
	nodeCheckKind   = tableOf(checkKeys, finishNodeCheck)

	hostPortKind = word("host:port", parseHostPort).showing(HostPort.join)
	pingKind     = word("host", parsePing).showing(func(hp HostPort) string { return cmp.Or(hp.Host, "true") })
)

// targetKey is the key of a kind of check that fills in Target.
func targetKey(k CheckKind, target kind[HostPort], doc string) key[Check] {
	return onlyFor(k, field(string(k), target, func(c *Check) *HostPort { return &c.Target }, doc))
}

// urlKey is the key of a kind of check that fills in URL.
func urlKey(k CheckKind, parse func(string) (*url.URL, error), doc string) key[Check] {
	return onlyFor(k, field(string(k), word("URL", parse), func(c *Check) **url.URL { return &c.URL }, doc))
}

// onlyFor shows a field that several kinds share under the key of the check's own kind.
func onlyFor(k CheckKind, f key[Check]) key[Check] {
	show := f.show
	f.show = func(c *Check) setting {
		if c.Kind != k {
			return setting{}
		}
		return show(c)
	}
	return f
}

func parseCheckURL(s string) (*url.URL, error) {
	if before, _, found := strings.Cut(s, "://"); !found || strings.Contains(before, "/") {
		s = "http://" + s
	}
	// Neither s nor url's error is quoted: a URL may carry a token.
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New(`is not an http or https URL; write it like "http://127.0.0.1:8080/health"`)
	case u.User != nil:
		return nil, errors.New("cannot carry a user or password, which would show in logs; use an exec check that reads them from a file")
	}
	u.Host = strings.ToLower(u.Host)
	_, err = parseHostPort(u.Host)
	return u, err
}

func parsePing(s string) (HostPort, error) {
	if on, ok := truth(s); on {
		return HostPort{}, nil
	} else if ok {
		return HostPort{}, fmt.Errorf("%q names no host; give one or leave the check out", s)
	}
	hp, err := parseHostPort(s)
	if a, notIP := netip.ParseAddr(hp.Host); err == nil && notIP == nil {
		if err = checkHostIP(a.WithZone("")); err == nil && isLinkLocal(a) && a.Zone() == "" {
			err = fmt.Errorf(`%s is link-local, so it needs its link, as in "%[1]s%%eth0"`, a)
		}
	}
	if err == nil && hp.Port != 0 {
		err = fmt.Errorf("%q has a port, and ping uses none; leave it out, or use a tcp check", s)
	}
	return hp, err
}

func parseProcess(s string) (string, error) {
	if strings.Contains(s, "/") {
		return "", fmt.Errorf(`%q has a slash; give the program's name alone, as in "haproxy"`, s)
	}
	return oneLine(s)
}

func parseMD5(s string) (string, error) {
	if sum, err := hex.DecodeString(s); err != nil || len(sum) != 16 {
		return "", fmt.Errorf("%q is not 32 hexadecimal digits; take them from `curl -s URL | md5sum`", s)
	}
	return strings.ToLower(s), nil
}

func parseQuery(s string) (string, error) {
	if s == "." {
		return s, nil
	}
	return parseDNSName(s)
}

func finishCheck(v *value, c *Check) {
	if c.Kind = CheckKind(v.exactlyOne(CheckKinds()...)); c.Kind == "" {
		return
	}
	for _, row := range checkTable {
		for _, key := range row.keys {
			if kinds := kindsTaking(key); kinds[0] == string(row.kind) && !slices.Contains(kinds, string(c.Kind)) {
				v.forbid(fmt.Sprintf("is only for %s checks", strings.Replace(strings.Join(kinds, " and "), " and ", ", ", max(0, len(kinds)-2))), key)
			}
		}
	}
	if c.Kind == CheckPatroni {
		finishPatroni(v, c)
	}
	switch {
	case c.Kind.Watched():
		v.forbid(fmt.Sprintf("does not apply to %s, which is watched and counts at once", c.Kind), "interval", "retry_interval", "timeout", "rise", "fall")
		c.Rise, c.Fall = 1, 1
	case c.Kind == CheckDNS:
		v.need("query")
	case c.URL != nil && c.URL.Scheme == "http":
		v.forbid("is only for https URLs", "ca_file", "insecure")
	case c.Kind == CheckGRPC && !c.TLS:
		v.forbid("has no effect without tls = true", "ca_file", "insecure")
	case c.Insecure:
		v.forbid("has no effect with insecure = true; keep one", "ca_file")
	}
	c.Timeout = cmp.Or(c.Timeout, min(time.Second, c.Interval))
	if c.Timeout > c.Interval && v.sound("interval") {
		v.refuse("timeout", "timeout (%s) must not exceed interval (%s)", FormatDuration(c.Timeout), FormatDuration(c.Interval))
	}
}

func finishNodeCheck(v *value, c *Check) {
	c.Name = v.key
	if strings.HasPrefix(c.Name, ServicePrefix) || strings.HasPrefix(c.Name, "check.") {
		v.errorf(`a check's name cannot start with "service." or "check.", which have a meaning in require`)
	}
	finishCheck(v, c)
	if c.Kind == CheckDNS {
		c.Target.Port = cmp.Or(c.Target.Port, dnsPort)
	}
	if c.Kind == CheckPing && c.Target.Host == "" {
		v.refuse("ping", `ping needs a host, as in "192.0.2.254"; only a service's check may leave it out`)
	}
	if c.URL != nil && c.URL.Hostname() == "" || c.Kind.HasTarget() && (c.Target.Host == "" || c.Target.Port == 0) {
		v.refuse(string(c.Kind), `%s needs a host and a port, as in "127.0.0.1:8080"; only a service's check may leave them out`, c.Kind)
	}
}

// AllChecks returns the node's checks and the services', by their key in the file.
func (c *Config) AllChecks() iter.Seq2[string, *Check] {
	return func(yield func(string, *Check) bool) {
		for _, name := range slices.Sorted(maps.Keys(c.Checks)) {
			if !yield("check."+name, c.Checks[name]) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.Services)) {
			for _, check := range c.Services[name].ChecksOn(c.Node) {
				if !yield("service."+name+".check", check) {
					return
				}
			}
		}
	}
}
