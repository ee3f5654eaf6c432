package keepalived

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
)

// ownName is how a shell finds the name that keepalived gives its host.
const ownName = `"$(hostname -f)"`

// mailServer returns smtp_server, or nil if keepalived sends no mail.
func (c *converter) mailServer() *statement {
	if s := c.globals.last("smtp_server"); s.arg(0) != "" && len(c.globals.entries("notification_email")) > 0 {
		return s
	}
	return nil
}

// mailAbout returns the call that sends keepalived's mail when an instance or a group enters a state, if it has one.
func (c *converter) mailAbout(block *statement, state string) (call, bool) {
	server := c.mailServer()
	asked := cmp.Or(block.last("smtp_alert"), c.globals.last("smtp_alert_vrrp"), c.globals.last("smtp_alert"))
	// At a stop keepalived connects to the server, and exits before it has sent anything.
	if server == nil || !isOn(asked) || state == "STOP" || state == "FAULT" && c.globals.last("no_email_faults") != nil {
		return call{}, false
	}
	c.notes.note(server.place, "the hooks send this mail with curl, which each node must have")
	setting := func(fallback string, keywords ...string) string {
		if value := c.globals.last(keywords...).arg(0); value != "" {
			return shellQuote(value)
		}
		return fallback
	}
	from := setting("root@"+ownName, "notification_email_from")
	helo := ownName
	if s := c.globals.last("smtp_helo_name"); s.arg(0) != "" {
		helo = shellQuote(url.PathEscape(s.arg(0)))
	}
	var to []string
	var recipients strings.Builder
	for _, entry := range c.globals.entries("notification_email") {
		for _, address := range entry.words {
			to = append(to, address)
			recipients.WriteString(" --mail-rcpt " + shellQuote(address))
		}
	}
	subject, body := mailText(block, state)
	limit := c.wholeSeconds(c.globals.last("smtp_connect_timeout"), 30*time.Second)
	line := fmt.Sprintf(`printf 'Date: %%s\r\nFrom: %%s\r\nSubject: [%%s] %%s\r\nTo: %%s\r\n\r\n=> %%s <=\r\n' "$(date -R)" %[1]s %s %s | curl -gsS -m %d -T - %s%s --mail-from %[1]s%[7]s`,
		from, setting(ownName, "router_id", "lvs_id"), shellLine([]string{subject, strings.Join(to, ", "), body}), limit/time.Second,
		shellQuote("smtp://"+net.JoinHostPort(server.arg(0), cmp.Or(server.arg(1), "25"))+"/"), helo, recipients.String())
	// In the background, since a dead mail server must not hold up the next hook.
	return call{place: asked.place, line: "(" + line + " 2>&1 | logger -t vipd &) >/dev/null 2>&1"}, true
}

// mailText returns the subject and body that keepalived uses, on which mail filters may depend.
func mailText(block *statement, state string) (subject, body string) {
	subject = block.arg(0) + " - Entering " + state + " state"
	switch {
	case block.keyword() == "vrrp_sync_group":
		return "VRRP Group " + subject, "All VRRP group instances are now in " + state + " state"
	case state == "MASTER":
		return "VRRP Instance " + subject, "VRRP Instance is now owning VRRP VIPs"
	}
	return "VRRP Instance " + subject, "VRRP Instance is no longer owning VRRP VIPs"
}

// noteServerMail reports the mail about virtual servers, which keepalived sends if asked, and about real ones, unless asked not to.
func (c *converter) noteServerMail() {
	server := c.mailServer()
	if server == nil {
		return
	}
	usual := cmp.Or(c.globals.last("smtp_alert_checker"), c.globals.last("smtp_alert"))
	mailed := func(real *statement) bool {
		asked := cmp.Or(real.last("smtp_alert"), usual)
		return c.checksServers && (asked == nil || isOn(asked))
	}
	for _, vs := range c.root.all("virtual_server") {
		if isOn(cmp.Or(vs.last("smtp_alert"), usual)) || slices.ContainsFunc(vs.all("real_server"), mailed) {
			c.notes.lose(server.place, "keepalived mails when a real server fails, and vipd does not; alert on vipd's Prometheus metrics")
		}
	}
}
