package keepalived

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A setUp is each node's file, and what its import must have, as for expect.
type setUp struct {
	name         string
	files, wants []string
}

func of(texts ...string) []string { return texts }

// pair returns the files of two nodes that differ only in priority. The instance's lines start at 5 in it.
func pair(first, second int, before string, lines ...string) []string {
	file := func(priority int) string {
		return instance(append(of(fmt.Sprint("priority ", priority)), lines...)...) + before
	}
	return of(file(first), file(second))
}

func script(name, command string, lines ...string) string {
	return fmt.Sprintf("vrrp_script %s {\nscript %q\n%s\n}\n", name, command, strings.Join(lines, "\n"))
}

func group(lines ...string) string {
	return "vrrp_sync_group G {\ngroup { V }\n" + strings.Join(lines, "\n") + "\n}\n"
}

const (
	silent = "!# a:"
	noLoss = "!: FILL IN"
	trackS = "track_script { s }"
)

var elections = []setUp{
	{"a pair gets a referee", pair(101, 100, ""), of(`referee = "gateway"`, `#members = { a = "192.0.2.1"`, silent)},
	{"and its members from the unicast addresses", of(instance("unicast_src_ip 192.0.2.7", "unicast_peer { 192.0.2.8 }"), instance("priority 90")),
		of(`members = { a = "192.0.2.7", b = "192.0.2.8" }`, "!#members", "!# FILL IN", silent)},
	{"three get none", of(instance("priority 90"), instance("priority 80"), instance()), of("!referee")},
	{"preemption is the default", of(instance("priority 90"), instance()), of(`nodes = ["b", "a"]`, `prefer = ["b", "a"]`, `preempt_after = "0s"`, silent, "!# b:")},
	{"nopreempt", pair(101, 100, "", "nopreempt"), of(`prefer = ["a", "b"]`, "!preempt_after", silent)},
	{"preempt undoes nopreempt", pair(101, 100, "", "nopreempt", "preempt"), of("preempt_after")},
	{"nopreempt and MASTER", pair(101, 100, "", "nopreempt", "state MASTER"), of("preempt_after", "a:5: note", noLoss)},
	{"nopreempt and the owner", pair(255, 100, "", "nopreempt"), of("preempt_after")},
	{"MASTER with no priority", of(instance("priority 120"), instance("state MASTER")), of(`prefer = ["b", "a"]`, "b:1: note: state MASTER with no priority", noLoss)},
	{"master in lower case", of(instance("priority 120"), instance("state master")), of(`prefer = ["a", "b"]`, "b:4: note")},
	{"a priority out of range", pair(300, 200, ""), of(`prefer = ["b", "a"]`, `a:4: note: priority "300"`, noLoss)},
	{"a priority with a tail", of(instance("priority 150;"), instance("priority 120")), of(`prefer = ["b", "a"]`)},
	{"a delay out of range", pair(101, 100, "", "preempt_delay 1001"), of(`preempt_after = "0s"`, "a:5: note")},
	{"strict mode has no delay", pair(101, 100, "global_defs { vrrp_strict }", "preempt_delay 9"), of(`preempt_after = "0s"`, "accept = false", "note: in strict mode", noLoss)},
	{"strict mode that accepts", pair(101, 100, "global_defs { vrrp_strict }", "accept", "version 3"), of(silent, "!accept")},
	{"version 2 cannot accept", pair(101, 100, "global_defs { vrrp_strict }", "accept"), of("accept = false")},
	{"no_accept", pair(101, 100, "", "no_accept"), of("accept = false", silent)},
	{"accept undoes no_accept", pair(101, 100, "", "no_accept", "accept"), of("!accept", silent)},
	{"the owner accepts", pair(255, 100, "", "no_accept"), of("FILL IN: vip.v.accept would differ on b")},
	{"a group that accepts in part", pair(101, 100, "vrrp_sync_group G {\ngroup { V W }\n}\nvrrp_instance W {\ninterface eth1\nvirtual_ipaddress { 198.51.100.1 }\n}\n", "no_accept"),
		of("FILL IN: only some of the group's", "!accept = false")},
	{"a list with no braces", pair(101, 100, "", "track_interface eth1"), of(`require = ["link-eth1"]`, "a:5: note: track_interface has no braces", noLoss)},
	{"all equal", pair(100, 100, ""), of("!prefer")},
	{"router ids differ", of(instance("virtual_router_id 7"), instance("virtual_router_id 8")), of("b:4: note: another node has these addresses under virtual_router_id 7", "![vip.v-2]", noLoss)},
	{"router ids agree", of(instance("virtual_router_id 7"), instance("virtual_router_id 07")), of("!# b:")},
	{"equal, and one is MASTER", of(instance(), instance("priority 100", "state MASTER")), of(`prefer = ["b", "a"]`, "!preempt_after", silent, "!# b:")},
	{"equal, and both are", pair(100, 100, "", "state MASTER"), of("!prefer")},
	{"a tie", of(instance("priority 101"), instance(), instance()), of("c:1: note: b and c have the same priority")},
	{"mixed preemption", of(instance("priority 102"), instance("priority 101", "nopreempt"), instance()), of("b:4: note: b preempts otherwise than a")},
	{"other names for one VIP", of(instance(), strings.Replace(instance("priority 101"), " V ", " W ", 1)), of(`prefer = ["b", "a"]`, "![vip.w]")},
	{"one name for two VIPs", of(instance(), strings.Replace(instance(), ".100", ".101", 1)), of("[vip.v-2]", `nodes = ["a"]`, `nodes = ["b"]`)},
	{"links differ", of(instance(), instance("interface eno1")), of("b:4: note: the nodes' links have different names", "!\ninterface =", noLoss)},
	{"timers differ", of(instance("advert_int 0.1", "version 3"), instance()), of(`failover = "300ms"`, "b:1: note: this instance fails over after 3s")},
	{"version 2 has whole seconds", pair(100, 100, "", "advert_int 0.1"), of(`failover = "3s"`, "a:5: note")},
	{"services differ", of(virtual(realServer), instance()), of("a:6: FILL IN: not every node has this")},
	{"one file", of(instance("priority 101")), of("a:4: FILL IN: priority and preemption are not carried over", "!prefer =")},
	{"a group's instances disagree", of(twoInGroup(101, 100), twoInGroup(100, 101)), of("FILL IN: the group's instances put a and b in different orders")},
	{"a group's instances agree", of(twoInGroup(101, 51), twoInGroup(100, 50)), of(silent, "!# b:")},
}

func twoInGroup(first, second int) string {
	return instance(fmt.Sprint("priority ", first)) + group("group { W }") +
		strings.NewReplacer(" V ", " W ", ".100", ".101").Replace(instance(fmt.Sprint("priority ", second)))
}

var haproxy = func(lines ...string) string { return script("s", "killall -0 haproxy", lines...) }

var trackings = []setUp{
	{"a weight that closes the gap", pair(101, 100, haproxy("weight 2"), trackS), of(`want = ["s"]`, `process = "haproxy"`, "!require", silent)},
	{"a negative one", pair(101, 100, haproxy("weight -2"), trackS), of(`want = ["s"]`, silent)},
	{"one that only ties", pair(102, 100, haproxy("weight -2"), trackS), of("!\nwant", "[check.s]", "a:5: note: weight -2 is too small", noLoss)},
	{"one that the floor swallows", pair(2, 1, haproxy("weight -20"), trackS), of("!\nwant")},
	{"one that nopreempt voids", pair(101, 100, haproxy("weight 2"), trackS, "nopreempt"), of("!\nwant", "note: with nopreempt")},
	{"one at priority 255", pair(255, 100, haproxy("weight -200"), trackS), of("!\nwant", "a:5: note: keepalived ignores s")},
	{"one from a lone file", of(instance(trackS) + haproxy("weight 2")), of(`want = ["s"]`)},
	{"one that passes only the next node", append(pair(101, 100, haproxy("weight 2"), trackS), instance("priority 50", trackS)+haproxy("weight 2")), of(`want = ["s"]`, "note: the VIP will always go")},
	{"one that a node lacks", of(instance("priority 101", trackS)+haproxy("weight -2"), instance()), of("a:5: FILL IN: b does not weigh s")},
	{"the heavier comes first", pair(40, 40, haproxy("weight 5")+script("t", "pidof x", "weight 20"), "track_script {\ns\nt\n}"), of(`want = ["t", "s"]`, silent)},
	{"two that move it together", pair(103, 100, haproxy("weight -2")+script("t", "pidof x", "weight -2"), "track_script {\ns\nt\n}"), of(`want = ["s", "t"]`, "note: the VIP will always go")},
	{"weight 0 on the line", pair(101, 100, haproxy("weight 5"), "track_script { s weight 0 }"), of(`require = ["s"]`, "!want", silent)},
	{"a link's weight", pair(101, 100, "", "track_interface { eth1 weight -5 }"), of(`want = ["link-eth1"]`, silent)},
	{"a link's weight in a group's instance", pair(101, 100, group(), "track_interface { eth1 weight -5 }"), of(`want = ["link-eth1"]`, "!require", silent)},
	{"a script's weight in a group's instance", pair(101, 100, group()+haproxy("weight 2"), trackS), of("!require", "!want", "a:5: note: keepalived ignores s")},
	{"a script's weight on the group", pair(101, 100, group(trackS)+haproxy("weight 2")), of(`want = ["s"]`, silent)},
	{"a group that allows weights", pair(101, 100, group("sync_group_tracking_weight")+haproxy("weight 2"), trackS), of(`want = ["s"]`, silent)},
	{"reverse", pair(101, 100, haproxy("weight 0 reverse"), trackS), of("a:5: FILL IN: s is not carried over", "!require =")},
	{"no script", pair(101, 100, "vrrp_script s { interval 1 }", trackS), of("FILL IN: [check.s] is left out", "a:5: FILL IN: left out of vip.v.require")},
	{"no definition", pair(101, 100, "", trackS), of("a:5: note: nothing defines s")},
	{"two names on a line", pair(101, 100, haproxy(), "track_script { s t }"), of("a:5: note: only a weight may follow", "!require")},
	{"the first definition counts", pair(101, 100, haproxy()+script("s", "other"), trackS), of(`process = "haproxy"`, "note: a second vrrp_script")},
	{"timers out of range", pair(101, 100, haproxy("interval 0", "rise 0", "fall 2.5"), trackS), of("interval = \"1s\"\ntimeout = \"1s\"\nrise = 1\nfall = 2", noLoss)},
	{"a long timeout", pair(101, 100, haproxy("interval 2", "timeout 30", "fall 2"), trackS), of("\ninterval = \"5s\"\ntimeout = \"5s\"", `retry_interval = "2s"`, "note: a timeout of 30s")},
	{"a command for each node", of(instance(trackS)+script("s", "curl 192.0.2.1"), instance(trackS)+script("s", "curl 192.0.2.2")),
		of(`"case $VIPD_NODE in a) exec curl 192.0.2.1;; b) exec curl 192.0.2.2;; *) echo no command for this node; exit 1;; esac"`, noLoss)},
	{"a command on one node, a process on the other", of(instance(trackS)+script("s", "curl 192.0.2.1"), instance(trackS)+haproxy()), of("FILL IN: check.s.exec would differ on b")},
	{"a process", pair(101, 100, "vrrp_track_process p {\nprocess nginx\nterminate_delay 2\n}", "track_process { p }"),
		of(`require = ["p"]`, "process = \"nginx\"\ninterval = \"500ms\"\nrise = 1\nfall = 5", silent)},
	{"a count of processes", pair(101, 100, "vrrp_track_process p {\nprocess /bin/x -y\nquorum 2\n}", "track_process { p }"), of("a:8: FILL IN: any process named x", "a:9: FILL IN")},
	{"a file", pair(101, 100, trackedFile, "track_file { f weight 0 }"), of(`require = ["f"]`, "file = \"/run/f\"\nreject = ", silent)},
	{"a file that lowers", pair(101, 100, trackedFile, "track_file { f weight -5 }"), of(`want = ["f"]`, "reject = ", noLoss)},
	{"a file that raises", pair(101, 100, trackedFile, "track_file { f weight 5 }"), of(`want = ["f"]`, "expect = ", noLoss)},
	{"a file that holds the amount", pair(100, 100, trackedFile, "track_file { f }"), of("a:5: FILL IN: the number in f")},
	{"a file that the unit hides", pair(101, 100, strings.Replace(trackedFile, "run", "tmp", 1), "track_file { f weight 0 }"), of("FILL IN: the packaged unit")},
}

const trackedFile = "track_file f {\nfile /run/f\n}\n"

var scripts = []setUp{
	{"quotes and escapes", of(instance(`notify_master "/x 'a b' c\ d e\\ f \x41\101 \"q r\" \\t"`)), of(`on_acquire = ["/x", "a b", "c", "d", "e f", "AA", "q r", "\U00000009"]`)},
	{"escaped quotes around a script", of(instance(`notify_master \"/x\"`)), of(`on_acquire = ["/x"]`)},
	{"a user", of(instance(`notify_master "/x a#b!c" postgres # comment`)), of(`["/x", "a#b!c"]`, "a:4: FILL IN: this ran as the user postgres")},
	{"each state", pair(100, 100, "", "notify_backup /x", "notify_fault /f", "notify_stop /s", "notify_stop /t"),
		of(`on_standby = ["/x"]`, `on_fault = ["/f"]`, `on_stop = ["/s"]`, "a:8: note: a second notify_stop", "!on_release", noLoss)},
	{"notify", pair(100, 100, "", `notify_master "/x 'a;b'"`, "notify /y"), of(
		`on_acquire = ["sh", "-c", "/x 'a;b'; /y INSTANCE V MASTER 100"]`, `on_standby = ["/y", "INSTANCE", "V", "BACKUP", "100"]`,
		`on_fault = ["/y", "INSTANCE", "V", "FAULT", "100"]`, `on_stop = ["/y", "INSTANCE", "V", "STOP", "100"]`)},
	{"notify on a group", pair(101, 100, group("notify /y")), of(`on_stop = ["/y", "GROUP", "G", "STOP", "0"]`)},
	{"each node's priority", pair(101, 100, "", "notify /y"), of(`"case $VIPD_NODE in a) /y INSTANCE V STOP 101;; b) /y INSTANCE V STOP 100;; esac"`, noLoss)},
	{"the owner is never a backup", pair(255, 100, "", "notify_backup /x"), of("a:1: note: at priority 255 keepalived starts as master", "!# b:", noLoss)},
	{"a script that one node has", of(instance(), instance("notify_master /y")), of(`"case $VIPD_NODE in a) ;; b) /y;; esac"`, noLoss)},
	{"no shell", pair(100, 100, script("s", "/x a?b&c >/log"), trackS), of(`exec = ["/x", "a?b&c", ">/log"]`, "note: a script has no shell", noLoss)},
	{"output thrown away", pair(100, 100, script("s", "pidof x >/dev/null 2>&1"), trackS), of(`process = "x"`, "note: the redirection is left out", noLoss)},
	{"a script that the unit hides", pair(100, 100, script("s", "/root/x"), trackS), of("this one uses /root/, which that hides", "Scripts that need root")},
	{"a file that the unit hides", pair(100, 100, script("s", "</tmp/x"), trackS), of("FILL IN: the packaged unit does not see the host's /tmp/")},
	{"a check of keepalived itself", pair(100, 100, script("s", "pidof keepalived"), trackS), of("![check", "!require", silent)},
	{"one whose weight decides", of(instance("priority 90", trackS)+script("s", "pgrep keepalived", "weight 20", "interval 2"), instance()), of(`prefer = ["a", "b"]`, `exec = ["true"]`)},
	{"one that may not signal it", pair(100, 100, script("s", "killall -0 keepalived", "user nobody"), trackS), of(controls)},
	{"scripts that have no copy", pair(100, 100, script("s", "timeout 1 /opt/x.sh"), trackS, "notify /opt/y"), of("note: /opt/x.sh was not read", "note: /opt/y was not read", "!# b:", noLoss)},
	{"the master's virtual link", pair(100, 100, "", "use_vmac v0", `notify_master "/x v0"`), of(`on_acquire = ["/x", "vipdmac`, noLoss)},
	{"a backup's virtual link", pair(100, 100, "", "use_vmac v0", `notify_backup "/x v0"`), of("a:6: FILL IN: this script names keepalived's link v0; vipd's is vipdmac")},
	{"a script with no name", pair(100, 100, "vrrp_script {\nscript /x\n}"), of("note: this vrrp_script has no name", noLoss)},
	{"only a shell can run it", pair(100, 100, script("s", "x | grep y"), trackS), of(`exec = ["sh", "-c", "x | grep y"]`, "FILL IN: keepalived 2.2.7 gives a script no shell")},
	{"root", pair(100, 100, script("s", "systemctl is-active x"), trackS, `notify_master "/bin/systemctl restart x"`),
		of("a:6: note: scripts will run as the user vipd, in a sandbox; this one needs root, for systemctl restart", "!# b:", noLoss)},
}

func TestSetUps(t *testing.T) {
	for kind, setUps := range map[string][]setUp{"election": elections, "tracking": trackings, "scripts": scripts} {
		for _, c := range setUps {
			t.Run(kind+"/"+c.name, func(t *testing.T) {
				result, err := importTexts(c.files...)
				expect(t, result, err, c.wants...)
			})
		}
	}
}

func TestAScriptBesideTheFileIsReadForRoot(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\n  /usr/sbin/conntrackd -c\n":          "this one needs root, for conntrackd",
		"#!/bin/sh\n# systemctl restart x\npidof haproxy": "if one needs root",
	} {
		files := memory{"lb1/k.conf": instance("notify /etc/keepalived/bin/n"), "lb1/bin/n": text}
		result, err := importFrom(files, []Source{{Path: "lb1/k.conf"}})
		expect(t, result, err, want)
	}
}

const (
	givesUp  = `"gave-up",`
	controls = "FILL IN: this script stops or looks for keepalived"
)

func TestAScriptThatControlsKeepalived(t *testing.T) {
	for text, want := range map[string]string{
		"pidof web || systemctl stop keepalived.service":      givesUp,
		`[ "$n" = 0 ] && /etc/init.d/keepalived stop`:         givesUp,
		"if x; then sudo  service keepalived stop; fi":        givesUp,
		"\t/usr/bin/killall -9 keepalived 2>/dev/null # ends": givesUp,
		"kill $(cat /run/keepalived.pid)":                     controls,
		"ssh peer \\\n systemctl stop keepalived":             controls,
		"systemctl stop keepalived web":                       controls,
		"pkill keepalived || systemctl start keepalived":      controls,
		"# killall keepalived":                                "",
		`logger "down; killall keepalived; soon"`:             "",
		"systemctl is-active web >/var/log/keepalived":        "",
		"pgrep -F /etc/keepalived/web.pid":                    "",
	} {
		for _, command := range []string{"/etc/keepalived/x.sh", "/opt/x.sh", "sh /opt/x.sh"} {
			result, err := importScript(instance("nopreempt", trackS)+script("s", command), "#!/bin/sh\n"+text)
			if expect(t, result, err, "!was not read", cmp.Or(want, "!gave-up")); result.Loses() != (want == controls) {
				t.Errorf("%s with %q:\n%s", command, text, result)
			}
		}
	}
}

func importScript(conf, text string) (Result, error) {
	return importFrom(memory{"lb1/k.conf": conf, "lb1/x.sh": text}, []Source{{Path: "lb1/k.conf"}})
}

func TestHowAScriptIsStarted(t *testing.T) {
	const stop = "\nsystemctl stop keepalived"
	check := func(command string) string { return instance("nopreempt", trackS) + script("s", command) }
	hooked := instance("nopreempt", trackS, "notify_fault /f", "notify_stop /s") + script("s", "/x.sh")
	for _, c := range []struct {
		conf, text string
		wants      []string
	}{
		{check("/x.sh a"), "#!/usr/bin/env bash" + stop, of(`exec = ["bash", "-c", "systemctl() {`, `"/x.sh", "a"]`, "if one needs root", noLoss)},
		{check("/x.sh"), "#!/bin/sh\nservice web start" + stop, of(givesUp, "needs root, for service web start", noLoss)},
		{hooked, "#!/bin/sh\npkill keepalived", of(`gave-up \"*) /s;; *) /f;; esac`)},
		{hooked, "#!/bin/sh\npkill -9 keepalived", of(`gave-up \"*) ;; *) /f;; esac`, `on_stop = ["/s"]`)},
		{check("/x.sh"), "#!/bin/sh -e" + stop, of(controls)},
		{check("timeout 1 /x.sh"), "#!/bin/sh" + stop, of(controls)},
		{instance("notify_fault /x.sh"), "#!/bin/sh" + stop, of(controls)},
		{check("/x.sh"), "#/bin/bash\ntrue", of(`exec = ["bash", "/x.sh"]`, "FILL IN: /x.sh has no #! line")},
		{check("/x.sh"), "#!/bin/sh\r\ntrue\r\n", of("FILL IN: /x.sh has carriage returns")},
		{check("/x.sh"), "#!/bin/sh\n# \x00" + stop, of(givesUp, noLoss)},
		{check("sh /x.sh"), "true", of(`exec = ["sh", "/x.sh"]`, noLoss)},
		{check("/x.sh"), "\x7fELF\x00", of(`exec = ["/x.sh"]`, noLoss)},
	} {
		result, err := importScript(c.conf, c.text)
		expect(t, result, err, c.wants...)
	}
}

// The programs are stand-ins that say how they were called.
func TestGivingUpReplacesOnlyTheStop(t *testing.T) {
	dir := t.TempDir()
	for name, stop := range map[string]string{"by name": "service keepalived stop", "by path": dir + "/service keepalived stop"} {
		text := "#!/bin/sh\nservice web start\n[ $1 = well ] && exit 3\n" + stop + "\necho goes on\n"
		for file, content := range map[string]string{"check": text, "service": "#!/bin/sh\necho $*\n"} {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		own := parseScript(text)
		for health, want := range map[string]string{"well": "web start\n3", "sick": "web start\n1\n0"} {
			args := own.givingUp([]string{dir + "/check", health})
			args[2] = strings.ReplaceAll(args[2], ">"+gaveUpFile, "")
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			cmd.Env = []string{"PATH=" + dir}
			out, _ := cmd.CombinedOutput()
			if got := fmt.Sprint(string(out), cmd.ProcessState.ExitCode()); got != want {
				t.Errorf("%s, %s: got %q, want %q", name, health, got, want)
			}
		}
	}
}

func TestOneLiners(t *testing.T) {
	for command, want := range map[string]string{
		"/usr/bin/killall -0 haproxy":           "process haproxy 0s",
		"pidof -s pihole-FTL":                   "process pihole-FTL 0s",
		"pgrep -x mysqld":                       "process mysqld 0s",
		"pgrep nginx":                           "process nginx 0s",
		"/usr/bin/timeout 1.5 killall -0 named": "process named 1.5s",
		"ping -c1 -W 2 192.0.2.254":             "ping 192.0.2.254 2s",
		"/bin/ping -q -c 1 2001:db8::1 -w1":     "ping 2001:db8::1 1s",
		"</dev/tcp/127.0.0.1/443":               "tcp 127.0.0.1:443 0s",
		"</run/ready":                           "file /run/ready 0s",
		// These mean something else, or may.
		"pgrep redis": "", "pgrep -f haproxy": "", "killall haproxy": "", "pidof a b": "", "/opt/pidof haproxy": "", "pidof /usr/sbin/haproxy": "",
		"pidof a-name-of-many-letters": "", "ping -c 3 192.0.2.254": "", "ping -q 192.0.2.254": "", "ping -c1 -I eth1 192.0.2.254": "",
	} {
		got := ""
		if check, ok := recognise(strings.Fields(command)); ok {
			got = fmt.Sprint(check.key, " ", check.target, " ", check.limit)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
