package keepalived

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vipd-project/vipd/internal/config"
)

var checkerKeywords = []string{"TCP_CHECK", "HTTP_GET", "SSL_GET", "SMTP_CHECK", "DNS_CHECK", "UDP_CHECK", "MISC_CHECK", "PING_CHECK"}

// checksOf returns the checks of a server, each once.
func (c *converter) checksOf(s server, vs *statement, f *front, method forwarding) (checks []item) {
	seen := map[string]bool{}
	for _, st := range s.all(checkerKeywords...) {
		k := checker{converter: c, st: st, server: s, vs: vs, usualPort: int(s.portBehind(f, method))}
		for _, keys := range k.convert() {
			if text := "{ " + keys + " }"; !seen[text] {
				seen[text], checks = true, append(checks, item{st.place, text})
			}
		}
	}
	return checks
}

// convertChecks gives a service the checks that most of its real servers have.
// For each server it returns the value of its own check, or "" if it needs none.
func (c *converter) convertChecks(t *table, vs *statement, servers []server, f *front, method forwarding, protocol string) []string {
	own, count, reals := make([]string, len(servers)), map[string]int{}, 0
	usual, first := "false", map[string][]item{}
	for i, s := range servers {
		own[i] = "false"
		if s.sorry { // keepalived never checks it
			continue
		}
		checks := c.checksOf(s, vs, f, method)
		if len(checks) > 0 {
			own[i] = "[" + strings.Join((&entry{items: checks}).sortedTexts(), ", ") + "]"
		}
		reals++
		if first[own[i]] == nil {
			first[own[i]] = checks
		}
		if count[own[i]]++; count[own[i]] > count[usual] {
			usual = own[i]
		}
	}
	if count[usual] == 1 && reals > 1 { // it is that server's own, and not for one that is added later
		if usual = "false"; protocol == "tcp" && f.fwmark == "" {
			return own // the service has vipd's default
		}
	}
	if t.setList("check", first[usual]); usual == "false" {
		t.set(vs.place, "check", "false")
	}
	for i := range own {
		if own[i] == usual {
			own[i] = ""
		}
	}
	return own
}

// A checker is one check of one real server.
type checker struct {
	*converter
	st        *statement
	server    server
	vs        *statement
	usualPort int // where vipd checks this server unless told otherwise
}

// setting returns a keyword from the checker, else its server, else the virtual server.
func (k checker) setting(keywords ...string) *statement {
	return cmp.Or(k.st.last(keywords...), k.server.last(keywords...), k.vs.last(keywords...))
}

// convert returns the keys of each vipd check that it takes.
func (k checker) convert() []string {
	switch k.st.keyword() {
	case "HTTP_GET", "SSL_GET":
		var checks []string
		for _, url := range k.st.all("url") {
			checks = append(checks, k.http(url)+k.timers(1, 3*time.Second))
		}
		if checks == nil {
			k.notes.lose(k.st.place, "%s is not carried over: it has no url", k.st.words[0])
		}
		return checks
	case "DNS_CHECK":
		k.st.last("type")
		k.notes.note(k.st.place, "vipd's dns check asks for an A record, and passes on any answer without an error")
		return []string{fmt.Sprintf("dns = %q, query = %s", k.target(), config.Quote(cmp.Or(k.text(k.st.last("name")), "."))) + k.timers(3, 0)}
	case "UDP_CHECK":
		return []string{k.udp() + k.timers(1, time.Second)}
	case "MISC_CHECK":
		return []string{"exec = " + config.QuoteList(k.script()) + k.timers(0, time.Second)}
	case "PING_CHECK":
		return []string{"ping = " + k.pinged() + k.timers(1, time.Second)}
	case "SMTP_CHECK":
		k.notes.lose(k.st.place, "SMTP_CHECK becomes a plain TCP connection, without the greeting")
	}
	return []string{fmt.Sprintf("tcp = %q", k.target()) + k.timers(1, time.Second)}
}

// target returns host:port, leaving out whichever is the server's own.
func (k checker) target() string {
	var host, port string
	if s := k.st.last("connect_ip"); s != nil {
		if addr, err := netip.ParseAddr(k.text(s)); err != nil {
			k.notes.lose(s.place, "connect_ip %q is not an IP address; the server's is used", s.arg(0))
		} else if addr != k.server.addr {
			host = addr.WithZone("").String()
		}
	}
	if n := k.number(k.st.last("connect_port"), 1, math.MaxUint16, k.server.port); n != 0 && (n != k.usualPort || host != "") {
		port = strconv.Itoa(n)
	} else if host != "" && k.usualPort != 0 {
		port = strconv.Itoa(k.usualPort)
	}
	return net.JoinHostPort(host, port)
}

// pinged returns the value of ping.
func (k checker) pinged() string {
	if host, _, _ := net.SplitHostPort(k.target()); host != "" {
		return config.Quote(host)
	}
	return "true"
}

// timers returns the keys for when a check runs. retryDelay is zero where it defaults to the interval.
func (k checker) timers(retries int, retryDelay time.Duration) string {
	interval := k.timer(k.setting("delay_loop"), time.Microsecond, longestTimer, time.Minute)
	timeout := k.timer(k.setting("connect_timeout"), time.Microsecond, longestTimer, 5*time.Second)
	if k.st.keyword() == "MISC_CHECK" {
		timeout = cmp.Or(time.Duration(k.number(k.st.last("misc_timeout"), 0, int(longestTimer/time.Second), 0))*time.Second, interval)
	}
	// Only the checker itself may ask for no retry.
	retries = k.number(cmp.Or(k.server.last("retry"), k.vs.last("retry")), 1, math.MaxInt32, retries)
	own := k.st.last("retry")
	if strings.HasSuffix(k.st.keyword(), "_GET") {
		own = k.st.last("retry", "nb_get_retry")
	}
	retries = k.number(own, 0, math.MaxInt32, retries)
	delay := k.timer(k.setting("delay_before_retry"), 0, longestTimer, cmp.Or(retryDelay, interval))
	interval, timeout = k.fitTimeout(k.vs.place, interval, timeout)
	keys := fmt.Sprintf(", interval = %s, timeout = %s, rise = 1, fall = %d", quoteDuration(interval), quoteDuration(timeout), retries+1)
	if retries > 0 && delay != interval {
		keys += ", retry_interval = " + quoteDuration(max(delay, 10*time.Millisecond))
	}
	return keys
}

func (k checker) http(url *statement) string {
	scheme, options := "http", ""
	if k.st.keyword() == "SSL_GET" {
		scheme, options = "https", ", insecure = true" // keepalived does not verify either
	}
	if host := k.text(cmp.Or(url.last("virtualhost"), k.setting("virtualhost"))); host != "" {
		options += ", host = " + config.Quote(host)
	}
	if codes := k.statusCodes(url.all("status_code")); codes != "" {
		options += ", status = " + codes
	}
	if s := k.first(url, "digest"); s != nil {
		if sum, err := hex.DecodeString(k.text(s)); err == nil && len(sum) == 16 {
			options += fmt.Sprintf(`, body_md5 = "%x"`, sum)
		} else {
			k.notes.note(s.place, "digest is ignored, as in keepalived: it is not 32 hexadecimal digits")
		}
	}
	if pattern, ok := k.regex(url); ok {
		options += ", body = " + config.Quote(pattern)
	}
	path := "/" + strings.TrimPrefix(k.text(url.last("path")), "/")
	return "http = " + config.Quote(scheme+"://"+strings.TrimSuffix(k.target(), ":")+path) + options
}

// regex returns the expression for body, if url has one that carries over.
func (k checker) regex(url *statement) (pattern string, ok bool) {
	s := url.last("regex")
	if s == nil {
		return "", false
	}
	pattern = unescaped(k.text(s))
	if url.last("regex_no_match", "regex_options", "regex_min_offset", "regex_max_offset") != nil {
		k.notes.lose(s.place, "regex is not carried over: body takes no options or offsets")
		return "", false
	}
	if _, err := k.shared.patterns.Compile(pattern); err != nil {
		k.notes.lose(s.place, "regex is not carried over, since body would refuse it: %.200s", err)
		return "", false
	}
	if strings.Count(s.arg(0), `\`) != 2*strings.Count(pattern, `\`) {
		k.notes.note(s.place, "keepalived reads a single backslash as an escape, so the expression is %q, as in the output", pattern)
	}
	return pattern, true
}

// statusCodes returns the list for status, or "" for the default of both programs.
func (k checker) statusCodes(statements []*statement) string {
	var passes [600]bool
	for _, s := range statements {
		for _, arg := range s.args() {
			from, to, _ := strings.Cut(arg, "-")
			first, _ := strconv.Atoi(from) // zero is refused below
			last, _ := strconv.Atoi(cmp.Or(to, from))
			if first < 100 || last < first || last >= len(passes) {
				k.notes.note(s.place, "%q is ignored: it is not a status code or a range of them", arg)
				continue
			}
			for code := first; code <= last; code++ {
				passes[code] = true
			}
		}
	}
	var codes []string
	for code, ok := range passes {
		if ok {
			codes = append(codes, strconv.Itoa(code))
		}
	}
	if len(codes) == 0 || len(codes) == 100 && codes[0] == "200" && codes[99] == "299" {
		return ""
	}
	return "[" + strings.Join(codes, ", ") + "]"
}

func (k checker) udp() string {
	keys := fmt.Sprintf("udp = %q", k.target())
	if s := k.st.last("payload"); s != nil {
		var digits strings.Builder
		for _, group := range s.args() {
			// An odd digit at the end of a group is a byte of its own.
			even := len(group) &^ 1
			digits.WriteString(group[:even] + strings.Repeat("0", len(group)-even) + group[even:])
		}
		if payload, err := hex.DecodeString(digits.String()); err == nil && utf8.Valid(payload) {
			keys += ", send = " + config.Quote(string(payload))
		} else {
			k.notes.lose(s.place, "payload is not carried over: send takes UTF-8 text only")
		}
	}
	if s := k.st.last("require_reply"); s != nil {
		if keys += `, expect = ""`; len(s.args()) > 0 {
			k.notes.lose(s.place, "any reply will pass; to match its content, set expect to a regular expression")
		}
	}
	return keys
}

// script returns a MISC_CHECK's command. Where that names the server, a shell
// fills in each server's address, so that one check serves for all.
func (k checker) script() []string {
	s := k.st.last("misc_path")
	if s == nil {
		return nil
	}
	args := k.command(s, k.words(s, k.text(s)), k.st.last("user").arg(0))
	if line := k.server.shellLine(args); line != shellLine(args) {
		return []string{"sh", "-c", "exec " + line}
	}
	return args
}
