package keepalived

import (
	"cmp"
	"regexp"
	"strings"
)

// selfCheck matches a script that only asks whether keepalived runs.
var selfCheck = regexp.MustCompile(`^(?:#.*\n|\s)*(?:exec +)?(?:(?:/usr)?/s?bin/)?` +
	`(?:(killall(?: -q)? (?:-0|-s 0)(?: -q)?|pkill -0)|pidof(?: -[sq])*|pgrep(?: -[xf])?|systemctl(?: -q| --quiet)? is-active(?: -q| --quiet)?) +keepalived(?:\.service)?` +
	`(?: +(?:[12&]?>>? ?/dev/null|2>&1))*(?:\s+#.*|\s)*(?:\nexit(?: \$\?)?\s*)?$`)

// alwaysPasses reports whether a vrrp_script looks for the keepalived that runs it.
func (c *converter) alwaysPasses(definition *statement) bool {
	s := definition.last("script")
	if s == nil {
		return false
	}
	m := selfCheck.FindStringSubmatch(s.arg(0))
	if args := strings.Fields(s.arg(0)); m == nil && len(args) > 0 {
		if own := c.readScript(s, args[0]); own != nil {
			m = own.selfCheck
		}
	}
	// Only root may signal it.
	return m != nil && (m[1] == "" || cmp.Or(definition.last("user").arg(0), c.globals.last("script_user").arg(0), "root") == "root")
}
