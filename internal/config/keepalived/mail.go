package keepalived

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
)

// ownName is how a shell finds the name that keepalived gives its host. Without a fallback, a name that does not resolve would leave the sender as "root@".
const ownName = `"$(hostname -f 2>/dev/null || uname -n)"`

// mailServer returns smtp_server, or nil if keepalived sends no mail.
func (c *converter) mailServer() *statement {
	if s := c.globals.last("smtp_server"); s.arg(0) != "" && len(c.globals.entries("notification_email")) > 0 {
		return s
	}
	return nil
}

// mailAbout returns the call that sends keepalived's mail when an instance or a group enters a state, if it has one.
func (c *converter) mailAbout(block *statement, state string) (call, bool) {
	asked := cmp.Or(block.last("smtp_alert"), c.globals.last("smtp_alert_vrrp"), c.globals.last("smtp_alert"))
	// At a stop keepalived connects to the server, and exits before it has sent anything.
	if c.mailServer() == nil || !isOn(asked) || state == "STOP" || state == "FAULT" && c.globals.last("no_email_faults") != nil {
		return call{}, false
	}
	subject, body := mailText(block, state)
	// In the background, since a dead mail server must not hold up the next hook.
	return call{place: asked.place, line: "(" + c.mailLine(shellQuote(subject), body) + " 2>&1 | logger -t vipd &) >/dev/null 2>&1"}, true
}

// mailLine returns the line for sh that sends one mail. The subject is a word in sh's syntax.
func (c *converter) mailLine(subject, body string) string {
	server := c.mailServer()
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
	limit := c.wholeSeconds(c.globals.last("smtp_connect_timeout"), 30*time.Second)
	return fmt.Sprintf(`printf 'Date: %%s\r\nFrom: %%s\r\nSubject: [%%s] %%s\r\nTo: %%s\r\n\r\n=> %%s <=\r\n' "$(date -R)" %[1]s %s %s | curl -gsS -m %d -T - %s%s --mail-from %[1]s%[7]s`,
		from, setting(ownName, "router_id", "lvs_id"), subject+" "+shellLine([]string{strings.Join(to, ", "), body}), limit/time.Second,
		shellQuote("smtp://"+net.JoinHostPort(server.arg(0), cmp.Or(server.arg(1), "25"))+"/"), helo, recipients.String())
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

// mailAboutServer returns the line that sends keepalived's mail when a real server is UP or DOWN. That is on unless turned off.
func (c *converter) mailAboutServer(vs *statement, s server, protocol, state string) string {
	checkers := s.all(checkerKeywords...)
	if asked := c.checkerAlert(s.statement); c.mailServer() == nil || len(checkers) == 0 || asked != nil && !isOn(asked) {
		return ""
	}
	if len(checkers) > 1 {
		c.notes.note(vs.place, "a server with several checks gets one mail when its state changes, in the words of the first")
	}
	protocol = cmp.Or(protocol, "none")
	virtual := fmt.Sprintf("[%s]:%s:%s", vs.arg(0), protocol, vs.arg(1))
	switch vs.arg(0) {
	case "group":
		virtual = fmt.Sprintf("[%s]:%s", vs.arg(1), cmp.Or(vs.arg(2), "0"))
	case "fwmark":
		virtual = "FWM " + vs.arg(1)
	}
	subject := `"Realserver [$VIPD_SERVER_HOST]:"` + shellQuote(protocol) + `":$VIPD_SERVER_PORT"` + shellQuote(" of virtual server "+virtual+" - "+state)
	return c.mailLine(subject, checkerMailText(checkers[0].keyword(), state))
}

// checkerMailText returns the body that keepalived uses.
func checkerMailText(keyword, state string) string {
	name, up, down := "CHECK", "succeed on service", "failed on service"
	switch keyword {
	case "TCP_CHECK", "UDP_CHECK":
		name = strings.ReplaceAll(keyword, "_", " ")
	case "PING_CHECK":
		name = "ICMP CHECK"
	case "DNS_CHECK":
		name = "DNS_CHECK:"
	case "MISC_CHECK":
		name, up = "MISC CHECK", "succeeded on service"
	case "HTTP_GET", "SSL_GET":
		down += " : HTTP request failed"
	}
	if state == "UP" {
		return name + " " + up
	}
	return name + " " + down
}

// checkerAlert returns the smtp_alert that holds for a real or a virtual server.
func (c *converter) checkerAlert(block *statement) *statement {
	return cmp.Or(block.last("smtp_alert"), c.globals.last("smtp_alert_checker"), c.globals.last("smtp_alert"))
}

// noteQuorumMail reports the mail about a virtual server itself, which keepalived sends if asked.
func (c *converter) noteQuorumMail(vs *statement) {
	if asked := c.checkerAlert(vs); c.mailServer() != nil && isOn(asked) {
		c.notes.lose(asked.place, "keepalived mails when a virtual server gains or loses its quorum, and vipd only about each real server; alert on vipd's Prometheus metrics")
	}
}
