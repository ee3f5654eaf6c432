package keepalived

import "testing"

func TestWhatAScriptDoesOtherwise(t *testing.T) {
	var (
		check  = instance("nopreempt", trackS) + script("s", "/x.sh")
		hook   = instance("nopreempt", "notify_master /x.sh")
		named  = instance("nopreempt", "use_vmac V", "notify /x.sh")
		nought = "!note: /x.sh"
	)
	for _, c := range []struct{ conf, text, want string }{
		{check, "pidof web || systemctl restart web", "/x.sh needs root, for systemctl restart web: as the user vipd it cannot bring its service back; allow it with a polkit rule"},
		{check, "killall -0 web || systemctl start web", "this one needs root, for killall -0"},
		{check, "sudo systemctl start web", "have it use systemctl, without sudo"},
		{check, "if x; then /etc/init.d/web start; fi", "/x.sh needs root, for /etc/init.d/web start"},
		{check, "n=$(ps -C web --no-header | wc -l)\nif [ $n = 0 ]; then\n  /opt/sbin/web -c /etc/w\nfi", "/x.sh needs root, for /opt/sbin/web"},
		{check, "BIN=/opt/web\npgrep -x web || $BIN", "/x.sh needs root, for /opt/web"},
		{check, "pidof web && web -t", nought},
		{check, "ps ax | grep web | grep -v grep # web\necho 'a; web'", nought},
		{check, "# systemctl start web", nought},
		{check, "curl x >/var/log/x", "/x.sh writes /var/log/x"},
		{check, "sleep 2", nought},
		{hook, "D=/var/log\nLOG=\"${D}/x\"\npromote >>\"$LOG\" 2>&1", "/x.sh writes /var/log/x, which the sandbox forbids"},
		{hook, "date | tee -a /run/state", "add it to ReadWritePaths="},
		{hook, "echo 1 > /proc/sys/vm/x", "use the privileged drop-in"},
		{hook, "a >/dev/null 2>&1; b >/tmp/x; c >/proc/sys/net/x; d >/run/vipd/x </etc/x", nought},
		{hook, "echo \"a > /b\" # >/c", nought},
		{hook, "VIP=192.0.2.100\nip -4 addr delete $VIP/32 dev eth0", "/x.sh adds or removes 192.0.2.100"},
		{hook, "ip addr add 192.0.2.7/32 dev eth0", nought},
		{hook, "a; sleep 5", "/x.sh sleeps, and the VIP's next hook waits"},
		{hook, "(sleep 5; a) &\n# sleep 1", nought},
		{instance("nopreempt", `notify_master "/bin/sh -c 'date >/etc/x'"`), "", "this command writes /etc/x"},
		{named, `logger "$2"`, "note: this script gets the name V, which was also a link's"},
		{instance("nopreempt", "use_vmac v0", "notify /x.sh"), "ip link set $2 up", "!gets the name"},
	} {
		result, err := importScript(c.conf, "#!/bin/sh\n"+c.text+"\n")
		expect(t, result, err, c.want, noLoss)
	}
}

func TestANameThatIsUsedAsALinkIsALoss(t *testing.T) {
	for command, text := range map[string]string{
		"/x.sh":      "N=$2\nsysctl net.ipv4.conf.$N.forwarding=1",
		"sh /x.sh":   `ip route add default dev "${2}"`,
		"/x.sh mine": "iptables -A INPUT -i $3 -j ACCEPT",
	} {
		result, err := importScript(instance("nopreempt", "use_vmac V", `notify "`+command+`"`), "#!/bin/sh\n"+text)
		expect(t, result, err, "FILL IN: /x.sh gets the name V and uses it as keepalived's link; vipd's is vipdmac")
	}
}

func TestAScriptThatOnlyLooksForKeepalived(t *testing.T) {
	for text, want := range map[string]string{
		"# Alive?\n/usr/bin/killall -0 keepalived\n": "![check",
		"pidof keepalived >/dev/null\nexit $?\n":     "![check",
		"pidof web && pidof keepalived":              controls,
		"pidof keepalived\nexit 1":                   controls,
	} {
		result, err := importScript(instance("nopreempt", trackS)+script("s", "/x.sh"), "#!/bin/sh\n"+text)
		if expect(t, result, err, want); result.Loses() != (want == controls) {
			t.Errorf("%q:\n%s", text, result)
		}
	}
}
