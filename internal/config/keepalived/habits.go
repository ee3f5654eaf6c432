package keepalived

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const seeRoot = `see "Scripts that need root" in docs/security.md`

// sealed matches the paths that ReadWritePaths= does not open to the user vipd.
var sealed = regexp.MustCompile(`^/(proc|sys|home|root)/`)

// noteHabits says what will go otherwise in the script of s, and how to allow it.
func (c *converter) noteHabits(s *statement, name string, h habits) {
	say := func(format string, args ...any) {
		if message := name + " " + fmt.Sprintf(format, args...); !c.shared.said[message] {
			c.shared.said[message] = true
			c.notes.note(s.place, "%s", message)
		}
	}
	isCheck := s.keyword() == "script"
	if isCheck && h.restart != "" {
		way := "have it use systemctl, without sudo, and allow that"
		if strings.Contains(h.restart, "systemctl ") && !strings.HasPrefix(h.restart, "sudo") {
			way = "allow it"
		}
		say("needs root, for %s: as the user vipd it cannot bring its service back; %s with a polkit rule, %s", h.restart, way, seeRoot)
	}
	if h.writes != "" {
		way := "give the user vipd that file and add it to ReadWritePaths="
		if sealed.MatchString(h.writes) {
			way = "use the privileged drop-in"
		}
		say("writes %s, which the sandbox forbids, and a shell skips a command whose redirection fails; to allow it, %s, %s", h.writes, way, seeRoot)
	}
	if i := slices.IndexFunc(h.plumbs, func(a netip.Addr) bool { return c.owners[a] != nil }); i >= 0 {
		say("adds or removes %s, which vipd does itself, and undoes when another program does it; remove those lines", h.plumbs[i])
	}
	if !isCheck && h.sleeps {
		say("sleeps, and the VIP's next hook waits for it; keepalived runs them side by side")
	}
}

// noteNameAsLink says so if notify gives its script a name that is also that of a link of keepalived's.
func (c *converter) noteNameAsLink(s *statement, name string) {
	v, ok := c.vmacs[name]
	if !ok || s == nil {
		return
	}
	args := c.words(s, s.arg(0))
	for i, arg := range args {
		// The name comes after the script's own arguments and INSTANCE or GROUP.
		if own := c.readScript(s, arg); own != nil && slices.Contains(own.linkArgs, fmt.Sprint("$", len(args)-i+1)) {
			c.notes.lose(s.place, "%s gets the name %s and uses it as keepalived's link; vipd's is %s, and only the holder has it", arg, name, v.ours())
			return
		}
	}
	c.notes.note(s.place, "this script gets the name %s, which was also a link's; if it uses it as one, vipd's is %s, and only the holder has it", name, v.ours())
}
