package keepalived

import "slices"

// keepalived skips a keyword that it does not know and its opening brace, but not the block: it reads those lines
// as the enclosing block's, which the closing brace then ends. Only at the top is there nothing to end.

// topKeywords are those that keepalived 2.2.7 knows outside any block.
var topKeywords = []string{
	"global_defs", "vrrp_instance", "vrrp_sync_group", "vrrp_script", "vrrp_track_process", "vrrp_track_file", "track_file", "track_group",
	"virtual_server", "virtual_server_group", "static_ipaddress", "static_routes", "static_rules", "garp_group", "bfd_instance", "SSL",
	"linkbeat_interfaces", "linkbeat_use_polling", "interface_up_down_delays", "net_namespace", "net_namespace_ipvs", "namespace_with_ipsets",
	"use_pid_dir", "instance", "child_wait_time",
}

// noteUnknownBlock grades a block that keepalived does not know in parent.
func (c *converter) noteUnknownBlock(parent, s *statement) {
	keyword := s.keyword()
	meant := slices.IndexFunc(topKeywords, func(known string) bool { return within(min(2, len(known)/4), keyword, known) })
	switch {
	case parent != c.root || holdsTopKeyword(s) || lists.MatchString(keyword):
		c.notes.lose(s.place, "%.64s is left out with its block: keepalived 2.2.7 does not know it here, and may misread what follows", keyword)
	case meant >= 0: // its author counts on it, and another version may have read it
		c.notes.lose(s.place, "%.64s is left out with its block, as by keepalived 2.2.7; if %s is meant, correct it and import again", keyword, topKeywords[meant])
	default:
		c.notes.note(s.place, "%.64s is ignored with its block, as by keepalived 2.2.7, which does not know it", keyword)
	}
}

func holdsTopKeyword(s *statement) bool {
	return slices.ContainsFunc(s.block, func(inner *statement) bool {
		return slices.Contains(topKeywords, inner.keyword()) || holdsTopKeyword(inner)
	})
}

// within reports whether so many insertions, deletions or changes of a byte can turn a into b.
func within(edits int, a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	return edits > 0 && (within(edits-1, a[1:], b) || within(edits-1, a, b[1:]) || within(edits-1, a[1:], b[1:]))
}
