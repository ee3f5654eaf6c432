package keepalived

import (
	"regexp"
	"strings"
)

// harmless matches the keywords that change nothing that a client could see.
// They tune VRRP or keepalived's own processes, for which vipd has its own means.
var harmless = regexp.MustCompile(`^(` + strings.Join([]string{
	// VRRP on the wire.
	`router_id|lvs_id|virtual_router_id|authentication|(vrrp_)?version|native_ipv6|preempt|accept|debug`,
	`unicast_(peer|src_ip|ttl|fault_no_peer)|mcast_(src|dst)_ip|vrrp_mcast_group[46]|old_unicast_checksum|vmac_xmit_base`,
	`(vrrp_)?(check_unicast_src|skip_check_adv_addr|lower_prio_no_advert|higher_prio_send_advert)|log_unknown_vrids`,
	`global_tracking|sync_group_tracking_weight|promote_secondaries|linkbeat_\w+|dynamic_interfaces|default_interface`,
	`vrrp_down_timer_adverts|vrrp_iptables|vrrp_ipsets|nftables\w*`,
	// The processes.
	`\w*process_names?|(vrrp|checker|bfd)_(priority|no_swap|cpu_affinity|rt_priority|rlimit_rttime)|(max|min)_auto_priority\w*`,
	`\w+_rcv_bufs(_force)?|vrrp_rx_bufs_\w+|kernel_rx_buf_size|enable_script_security|use_pid_dir|instance|child_wait_time`,
	`tmp_config_directory|config_save_dir|include_check|reload_check_config|random_seed|data_use_instance`,
	// Mail, of which smtp_alert gets the note.
	`notification_email(_from)?|smtp_(server|helo_name|connect_timeout)|no_email_faults|no_checker_emails`,
	// Checks: vipd spreads them out, runs them on every node, and trusts no server before its first result.
	`alpha|omega|warmup|ha_suspend|fast_recovery|init_fail|(checker_)?log_all_failures|enable_sni|snmp_name|nat_mask|ip_family`,
	`delay_loop|connect_timeout|retry|nb_get_retry|delay_before_retry|virtualhost`,
}, "|") + `)$`)

// reasons say why a keyword has no counterpart, or what to do instead.
var reasons = []struct {
	keywords *regexp.Regexp
	reason   string
}{
	{regexp.MustCompile(`^(vrrp_)?(garp_|gna_|min_garp)`), "vipd announces at once, again over 5 s, and then every 10 s"},
	{regexp.MustCompile(`^use_(vmac|ipvlan)`), "a VIP uses its holder's own MAC address"},
	{regexp.MustCompile(`^(vrrp_strict|strict_mode|no_accept)$`), "the holder always accepts packets for its VIPs"},
	{regexp.MustCompile(`^virtual_(routes|rules)$`), "add and remove them in on_acquire and on_release"},
	{regexp.MustCompile(`^static_`), "move them to the host's network configuration"},
	{regexp.MustCompile(`^(vrrp_)?track_process$`), `use a [check] with exec = ["pgrep", "-x", "NAME"], or better one that tries the service`},
	{regexp.MustCompile(`^((vrrp_)?track_file|file_check)$`), "vipd's file check only tests that a file exists"},
	{regexp.MustCompile(`bfd`), "vipd has BFD for BGP peers only"},
	{regexp.MustCompile(`^(smtp_alert|enable_(snmp|traps)|snmp_socket)`), "alert on vipd's Prometheus metrics instead"},
	{regexp.MustCompile(`^(user|script_user)$`), "scripts run as the user that runs vipd"},
	{regexp.MustCompile(`^(notify_up|notify_down|quorum_up|quorum_down)$`), `services have no hooks; use a [template], or require = ["service.NAME"]`},
	{regexp.MustCompile(`inhibit`), "vipd stops sending to a failed server at once, open connections included"},
	{regexp.MustCompile(`^digest$`), "the body is no longer compared; set body to a regular expression"},
	{regexp.MustCompile(`^ping_check$`), "use a tcp or exec check"},
	{regexp.MustCompile(`^misc_dynamic$`), "any exit status but 0 fails the check, and weights stay as configured"},
	{regexp.MustCompile(`^net_namespace`), "start vipd inside that namespace"},
}

// noteUnused lists the statements below s that the conversion has not looked at.
// It names only their keywords, since an argument may be a password.
func (c *converter) noteUnused(s *statement) {
	for _, inner := range s.block {
		switch keyword := inner.keyword(); {
		case inner.whole:
		case inner.used:
			c.noteUnused(inner)
		case harmless.MatchString(keyword) && (!inner.opened || listKeyword.MatchString(keyword)):
		default:
			c.notes.add(inner.place, "%.64s is not carried over: %s", inner.words[0], reasonFor(keyword))
		}
	}
}

// listKeyword matches the harmless keywords that have a block. After any other,
// a block is a mistake that may hide something.
var listKeyword = regexp.MustCompile(`^(authentication|unicast_peer|notification_email|linkbeat_interfaces)$`)

func reasonFor(keyword string) string {
	for _, r := range reasons {
		if r.keywords.MatchString(keyword) {
			return r.reason
		}
	}
	return "vipd has nothing like it, or it is misspelt or in the wrong block"
}
