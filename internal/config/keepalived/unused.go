package keepalived

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Every keyword of keepalived 2.2.7 is either read by the conversion or matched here.

// unseen matches the keywords that change nothing that a client could see.
// They tune VRRP or keepalived's own processes, for which vipd has its own means.
var unseen = regexp.MustCompile(`^(` + strings.Join([]string{
	// VRRP on the wire.
	`router_id|lvs_id|virtual_router_id|authentication|(vrrp_)?version|native_ipv6|(no_)?accept|debug|vrf|disable_local_igmp`,
	`unicast_(peer|src_ip|ttl|fault_no_peer)|mcast_(src|dst)_ip|vrrp_mcast_group[46]|old_unicast_checksum|vmac_(xmit_base|prefix|addr_prefix)`,
	`(vrrp_)?(check_unicast_src|skip_check_adv_addr|lower_prio_no_advert|higher_prio_send_advert)|log_unknown_vrids`,
	`promote_secondaries|linkbeat_\w+|dynamic_interfaces|default_interface|vrrp_strict|vrrp_down_timer_adverts|vrrp_iptables|vrrp_ipsets|nftables\w*`,
	// vipd's own announcements cover any value of these.
	`(vrrp_)?garp_(master_(delay|repeat|refresh_repeat)|lower_prio_(delay|repeat))|vrrp_min_garp`,
	// The processes.
	`\w*process_names?|(vrrp|checker|bfd)_(priority|no_swap|cpu_affinity|rt_priority|rlimit_rtt?ime)|(max|min)_auto_priority\w*`,
	`\w+_rcv_bufs(_force)?|vrrp_rx_bufs_\w+|kernel_rx_buf_size|enable_script_security|script_user|use_pid_dir|instance|child_wait_time|umask`,
	`tmp_config_directory|config_save_dir|include_check|reload_(check_config|file)|random_seed|data_use_instance|namespace_with_ipsets|lvs_flush\w*`,
	// Settings of what is reported by itself.
	`notification_email(_from)?|smtp_\w+|no_email_faults|no_checker_emails|snmp_(socket|name)|dbus_service_name|(startup|shutdown)_script_timeout`,
	`fifo_write_vrrp_states_on_reload|rs_init_notifies|reload_repeat|helo_name|regex_stack|hashed`,
	// Checks: vipd spreads them out, runs them on every node, and trusts no server before its first result.
	`alpha|omega|warmup|ha_suspend|fast_recovery|init_fail|(checker_)?log_all_failures|enable_sni|nat_mask|ip_family`,
	`delay_loop|connect_timeout|retry|delay_before_retry|virtualhost`,
}, "|") + `)$`)

// unseenBlock matches those of them that have a block. After any other, a block is a mistake that may hide something.
var unseenBlock = regexp.MustCompile(`^(authentication|unicast_peer|notification_email|linkbeat_interfaces)$`)

// lists matches the keywords whose block is one item to a line.
var lists = regexp.MustCompile(`^(virtual_(ipaddress\w*|routes|rules)|track_(interface|script|process)|unicast_peer|notification_email|group)$`)

// A gap is a keyword that has no counterpart.
type gap struct {
	keywords *regexp.Regexp
	loss     bool
	reason   string
	// covered, if set, reports the values for which vipd does as much anyway.
	covered func(seconds float64) bool
}

func harmless(keywords, reason string) gap {
	return gap{keywords: regexp.MustCompile(`^(` + keywords + `)$`), reason: reason}
}

func lost(keywords, reason string) gap {
	g := harmless(keywords, reason)
	g.loss = true
	return g
}

func (g gap) unless(covered func(seconds float64) bool) gap {
	g.covered = covered
	return g
}

var gaps = []gap{
	harmless(`(vrrp_)?(garp_master_refresh|garp_extra_if|vmac_garp_intvl)`, "vipd repeats its announcements every 10 s").
		unless(func(s float64) bool { return s == 0 || s >= 10 }),
	harmless(`vrrp_(garp|gna)_interval|garp_group`, "vipd does not pace its announcements").unless(func(s float64) bool { return s <= 0.001 }),
	harmless(`vrrp_startup_delay`, "a node takes part once it reaches etcd and passes its checks").unless(func(s float64) bool { return s == 0 }),
	harmless(`interface_up_down_delays`, "vipd acts on a link's state at once"),
	harmless(`track_src_ip`, "vipd sends no adverts"),
	harmless(`notify_master_rx_lower_pri`, "vipd never has a second master"),
	harmless(`http_protocol`, "checks use HTTP/1.1"),
	harmless(`(sh|mh)-(port|fallback)|flag-[123]`, "it means nothing to this scheduler"),
	lost(`use_ipvlan|use_vmac_addr`, "see virtual_mac, which holds for all of a VIP's addresses"),
	lost(`static_\w+|track_group`, "move them to the host's network configuration"),
	lost(`\w*(bfd|BFD)\w*`, "vipd has BFD for BGP peers only"),
	lost(`enable_(snmp\w*|traps|dbus)`, "use vipd's Prometheus metrics or vipctl status --json"),
	lost(`(vrrp_|lvs_)?notify_(fifo\w*|priority_changes|deleted)`, "use the VIP's hooks, or vipctl status --watch"),
	lost(`(startup|shutdown)_script`, "run it from ExecStartPre= or ExecStopPost= in a drop-in for vipd's unit"),
	lost(`quorum_(up|down)`, `only a service's servers have hooks; use a [template], or require = ["service.NAME"]`),
	lost(`inhibit_on_failure|sorry_server_inhibit`, "vipd stops sending to a failed server at once, open connections included"),
	lost(`misc_dynamic`, "any exit status but 0 fails the check, and weights stay as configured"),
	lost(`net_namespace\w*`, "start vipd inside that namespace"),
	lost(`hysteresis|lthreshold`, "vipd has nothing like it").unless(func(n float64) bool { return n == 0 }),
	lost(`ops|persistence_(engine|granularity)|bindto|bind_(port|if)|fwmark|host|(min|max)_reply_length|quorum_max|FILE_CHECK|SSL|reload_time_file`,
		"vipd has nothing like it"),
}

// noteUnused grades the statements below s that the conversion has not looked at.
// It names only their keywords, since an argument may be a password.
func (c *converter) noteUnused(s *statement) {
	for _, inner := range s.block {
		keyword := inner.keyword()
		if !inner.opened && len(inner.args()) > 0 && lists.MatchString(keyword) {
			c.notes.note(inner.place, "%s has no braces, so keepalived 2.2.7 takes the lines after it for its list; the output takes this line", keyword)
		}
		switch {
		case inner.whole:
			continue
		case inner.used:
			c.noteUnused(inner)
			continue
		case unseen.MatchString(keyword) && (!inner.opened || unseenBlock.MatchString(keyword)):
			continue
		}
		switch i := slices.IndexFunc(gaps, func(g gap) bool { return g.keywords.MatchString(keyword) }); {
		case i >= 0:
			c.noteGap(inner, gaps[i])
		case inner.opened:
			c.noteUnknownBlock(s, inner)
		default:
			c.notes.note(inner.place, "%.64s is ignored, as by keepalived 2.2.7: it is misspelt, in the wrong block, or from another version", keyword)
		}
	}
}

func (c *converter) noteGap(s *statement, g gap) {
	if value, err := strconv.ParseFloat(s.arg(0), 64); err == nil && g.covered != nil && g.covered(value) {
		return
	}
	if g.loss {
		c.notes.lose(s.place, "%.64s is not carried over: %s", s.keyword(), g.reason)
	} else {
		c.notes.note(s.place, "%.64s is not carried over: %s", s.keyword(), g.reason)
	}
}
