package config

import (
	"fmt"
	"strings"
	"testing"
)

const (
	web     = "[vip.web]\naddresses = ['192.0.2.100']\n"
	gateway = "[vip.a]\naddresses = 'fe80::1'\ninterface = 'eth0'\n"
	service = web + "[service.s]\nvip = 'web'\n"
	nat     = service + "port = 80\nforward = 'nat'\n"
	direct  = service + "port = 80\nforward = 'direct'\n"
	tunnel  = service + "port = 80\nforward = 'tunnel'\n"
	peer    = "[bgp]\nasn = 65001\n[bgp.peer.a]\naddress = '192.0.2.254'\n"
	members = "[etcd]\nsecret_file = 's'\nmembers = "
)

// Each text has exactly one mistake, which must give exactly one message.
var mistakes = []struct{ text, want string }{
	// Syntax and shape.
	{"failover = 500ms", `:1: failover: is not a number, true or false, so it needs quotes`},
	{"node = “a”", "typographic quotes"},
	{"\nnode = 'a", ":2: not valid TOML: text lacks its closing '"},
	{"```toml", "Markdown fence"},
	{"node: a", "expected key = value"},
	{"node =", "node lacks a value"},
	{"[vip.web\n", ":1: not valid TOML"},
	{"[etcd]\n[etcd]", ":2: not valid TOML"},
	{"vip.a.addresses = [\n'192.0.2.1'\n'192.0.2.2']", ":2: not valid TOML: vip.a.addresses lacks a comma"},
	{"node = 'a'\nnode = 'b'", ":2: node is given twice, first on line 1"},
	{"node = 'a'\nNode = 'b'", ":2: node: is given twice"},
	{"etcd.ttl = '5s'\netcd = 1", "etcd is given twice"},
	{"etcd = 'x'", "etcd: must be a table, not text"},
	{"[[etcd]]", "write [etcd] with single brackets"},
	{"[[vip]]\naddresses = '192.0.2.1'", "each table needs a name"},
	{"[vip]\naddresses = '192.0.2.1'", "as in [vip.main]"},
	{"node = ['a', 'b']", "takes one value (name), not a list"},
	{"[vip.web]\nadresses = '192.0.2.1'", `/etc/vipd/vipd.toml:2: vip.web: unknown key "adresses"; did you mean "addresses"?`},
	{"[vip.web]\naddress = '192.0.2.1'", `did you mean "addresses"?`},
	{"[vips.web]", `unknown key "vips"; did you mean "vip"?`},
	{"[etcd]\nfailover = '1s'", "it belongs at the top of the file"},
	{"ttl = '5s'", "it belongs in [etcd]"},
	{"[route]\ncolour = 1", "the keys here are protocol, table"},
	// Virtual MACs.
	{web + "virtual_mac = '00:00:5e:00:01'", "is not a MAC address"},
	{web + "virtual_mac = '01:00:5e:00:01:33'", "its first byte must be even"},
	{web + "virtual_mac = true\nannounce = []", `virtual_mac needs "arp" in announce`},
	{web + "virtual_mac = '00-00-5E-00-01-33'\n[vip.x]\naddresses = [{ address = '192.0.2.1', virtual_mac = '0000.5e00.0133' }]", "vip.web has the virtual MAC 00:00:5e:00:01:33 too"},
	{"vip.a = { on_acquire = 'x', virtual_mac = true }", "virtual_mac needs an address"},
	{"check.a = { file = 'x', expect = '" + strings.Repeat("x", 17<<10) + "' }", "longer than 16 KiB"},
	{"check.a = { file = 'x', expect = '" + strings.Repeat("x{1000}", 200) + "' }", "over 500000 steps"},
	// Lingering.
	{web + "linger = '0s'", "is out of range; use 1s to 1h"},
	{web + "linger = '30s'\nvirtual_mac = true", "linger cannot go with virtual_mac"},
	{web + "linger = '30s'\nannounce = ['arp', 'route']", `cannot go with "route" in announce`},
	{web + "linger = '30s'\nannounce = []", `linger needs "arp" in announce`},
	{web + "linger = '30s'\nannounce = 'route'\nanycast = true", "linger needs a single holder"},
	{web + "linger = '30s'\nsnat_sources = '198.51.100.0/24'", "linger cannot go with snat_sources"},
	{"vip.a = { addresses = 'fe80::1', interface = 'eth0', linger = '30s' }", "linger cannot go with the link-local address fe80::1"},
	{"vip.a = { on_acquire = 'x', linger = '30s' }", "linger needs an address"},
	{web + "linger = '30s'\n[service.s]\nvip = 'web'\nport = 80\nforward = 'nat'\nservers = '192.0.2.11'", `vip.web has linger, and with "nat"`},
	{web + "linger = '30s'\n[service.s]\nvip = 'web'\nport = 80\nforward = 'direct'\nnode_port = 80", "vip.web has linger, and a node could not tell"},
	{web + "linger = '30s'\n[service.s]\nvip = 'web'\nport = 80\nforward = 'fullnat'\nprotocol = 'sctp'\ncheck = false\nservers = '192.0.2.11'", "keeps only TCP connections"},
	// Scalars.
	{"vip.a = { on_acquire = 'x', label = 'eth0:1' }", "label needs an address"},
	{web + "label = 'eth0:sixteen-long'", "is not a label, which has 1 to 15"},
	{"[vip.a]\naddresses = '2001:db8::1'\nlabel = 'eth0:1'", "label is only for IPv4 addresses, and the VIP has none"},
	{"vip.a.addresses = [{ address = '2001:db8::1', label = 'eth0:1' }]", "label is only for IPv4 addresses"},
	{"check.c = { etcd_key = '/k', retry_interval = '1s' }", "retry_interval does not apply to etcd_key"},
	{"failover = 5", `5 needs a unit, as in "5s" or "5ms"`},
	{"failover = '1,5s'", "is not a duration"},
	{"failover = '29ms'", "use 30ms to 30s"},
	{"failover = '99999999999999999999d'", "out of range"},
	{"etcd.ttl = '1s'", "use 2s to 10m"},
	{"etcd.ttl = '2500ms'", "whole number of seconds"},
	{"cluster = 'a/b'", `cannot have '/'`},
	{"node = '-a'", `cannot have '-'`},
	{"node = '" + strings.Repeat("a", 64) + "'", "longer than 63 bytes"},
	{"[vip.'a/b']\naddresses = '192.0.2.1'", `vip: the name "a/b"`},
	{"log_format = 'jsno'", `did you mean "json"?`},
	{"log_level = 'loud'", `not one of "debug"`},
	{"http = 9476", `write "HOST:9476"`},
	{"http = 'localhost'", "needs a port"},
	{"state_dir = '~/x'", "write the whole path"},
	{"state_dir = ''", "is empty"},
	{"control_socket = '/" + strings.Repeat("a", 107) + "'", "longer than 107 bytes"},
	// etcd.
	{"etcd.endpoints = []", "endpoints is empty"},
	{"etcd.endpoints = 'a:99999'", "from 1 to 65535"},
	{"etcd.endpoints = ['a', 'http://a:2379']", "listed twice"},
	{"etcd.endpoints = ['https://a', 'http://b']", "the same scheme"},
	{"etcd = { endpoints = 'http://a', ca_file = 'c' }", "write https://a:2379"},
	{"etcd = { endpoints = 'a', cert_file = 'c' }", "give both cert_file and key_file"},
	{"etcd = { endpoints = 'a', password_file = 'c' }", "give both username and password_file"},
	{"etcd = { endpoints = 'a', secret_file = 'c' }", "only for members"},
	{"etcd = { endpoints = 'a', members.a = '192.0.2.1' }", "exclude each other"},
	{"etcd.ca_file = 'c'", "only for an etcd named by endpoints"},
	{"etcd.secret_file = 'c'", "needs members"},
	{"etcd.members.a = '192.0.2.1'", "needs secret_file"},
	{members + "{}", "members is empty"},
	{web + members + "{ a = '192.0.2.1', b = '192.0.2.2' }", "give that VIP a referee"},
	{web + "referee = 'router'", `"router" is neither "gateway" nor the IP address`},
	{web + "referee = '224.0.0.1'", "is neither"},
	{web + "referee = 'gateway'\nannounce = []", `referee needs "arp"`},
	{web + "referee = 'gateway'\nwithout_quorum = 'keep'", "would hold on against it"},
	{"vip.a = { resolve = 'a.example', referee = 'gateway' }", "referee needs fixed addresses"},
	{web + "referee = 'gateway'\n[etcd]\nendpoints = '192.0.2.11'", "list them in nodes"},
	{web + "referee = '192.0.2.100'\n" + members + "{ a = '192.0.2.1', b = '192.0.2.2' }", "is an address of vip.web"},
	{web + "referee = '192.0.2.2'\n" + members + "{ a = '192.0.2.1', b = '192.0.2.2' }", "one of the nodes that it would decide between"},
	{members + "{ a = '192.0.2.1', b = '192.0.2.1:9478', c = '192.0.2.3' }", "a also listens on 192.0.2.1:9478"},
	{members + "{ a = '192.0.2.1:65535' }", "the highest is 65534"},
	{members + "{ a = '192.0.2.100' }\n" + web, "etcd.members.a: 192.0.2.100 is in vip.web"},
	{"etcd.endpoints = '192.0.2.100'\n" + web, "etcd.endpoints: 192.0.2.100 is in vip.web"},
	{"peer_address = '192.0.2.5'\npool.p.ranges = '192.0.2.0/28'", "peer_address: 192.0.2.5 is in pool.p"},
	// Addresses.
	{"[vip.a]", "needs one of addresses, resolve, dhcp or pool"},
	{"vip.a = { on_acquire = 'x', addresses = [] }", "leave the key out for a VIP with hooks alone"},
	{"vip.a = { on_acquire = 'x', adresses = '192.0.2.1' }", `did you mean "addresses"`},
	{"vip.a = { on_acquire = 'x', interface = 'eth0' }", "interface needs an address"},
	{"vip.a = { on_acquire = 'x', announce = 'route' }", "announce needs an address"},
	{"vip.a = { on_acquire = 'x', anycast = true }", "anycast needs an address"},
	{"vip.a = { on_acquire = 'x', preempt_after = '1s' }", "needs prefer"},
	{"vip.a.on_stop = 'x'\nservice.s = { vip = 'a', port = 1, forward = 'nat' }", "no address to listen on"},
	{"vip.a.addresses = []", "addresses is empty"},
	{web + "resolve = 'a.example'", ":3: vip.web: addresses and resolve exclude each other"},
	{"vip.a.addresses = [\n'192.0.2.1',\n'ff02::1']", ":3: vip.a.addresses: ff02::1 is a multicast"},
	{"vip.a.addresses = '127.0.0.2'", "loopback"},
	{"vip.a.addresses = '0.0.0.0'", "not the address of one host"},
	{"vip.a.addresses = '192.0.2.010'", "octal"},
	{"vip.a.addresses = '192.0.2.0/24'", "such as 192.0.2.1/24"},
	{"vip.a.addresses = '192.0.2.255/24'", "broadcast"},
	{"vip.a.addresses = '192.0.2.1/33'", "from 0 to 32"},
	{"vip.a.addresses = '192.0.2.1/0'", "every address"},
	{"vip.a.addresses = 'fe80::1'", "set interface"},
	{gateway + "[vip.b]\naddresses = 'fe80::1/64'\ninterface = 'eth0'", "fe80::1%eth0 is already in vip.a"},
	{"vip.a = { addresses = ['fe80::1', { address = 'fe80::1', interface = 'e' }], interface = 'e' }", "fe80::1%e is already in vip.a"},
	{gateway + "[pool.p]\nranges = 'fe80::1-fe80::9'", "already in pool.p"},
	{"peer_address = 'fe80::1'\n" + gateway, "is in vip.a"},
	{gateway + "[vip.b]\naddresses = 'fe80::1'\ninterface = 'eth1'\n[service.a]\nvip = 'a'\nport = 53\nforward = 'nat'\n[service.b]\nvip = 'b'\nport = 53\nforward = 'nat'", "port 53 of the same address"},
	{"vip.a.addresses = 'fe80::1%eth0'", "zone"},
	{"vip.a.addresses = [{ interface = 'e' }]", "address is required"},
	{"vip.a.addresses = ['192.0.2.1', '192.0.2.1/24']", "already in vip.a"},
	{web + "[vip.b]\naddresses = '192.0.2.100'", ":4: vip.b.addresses: 192.0.2.100 is already in vip.web"},
	{web + "[pool.p]\nranges = '192.0.2.100-192.0.2.101'", "already in pool.p"},
	{web + "interface = 'eth0:1'", "address label"},
	{web + "interface = '" + strings.Repeat("x", 128) + "'", "1 to 127"},
	{"vip.a.resolve = '192.0.2.1'", "an address already"},
	{"vip.a.dhcp = true", "needs interface"},
	{"vip.a.pool = 'p'", "there is no [pool.p]"},
	{"[pool.p]", "needs ranges"},
	{"pool.p.ranges = '192.0.2.9-192.0.2.1'", "backwards"},
	{"pool.p.ranges = '192.0.2.9-2001:db8::1'", "mixes"},
	{"pool.p.ranges = '192.0.2.9/24'", `write "192.0.2.9" or "192.0.2.0/24"`},
	{"pool.p.ranges = '203.0.113.1-240.0.0.1'", "reaches into 224.0.0.0/4"},
	{"pool.p.ranges = '192.0.2.0/24'\npool.q.ranges = '192.0.2.9'", ":2: pool.q.ranges: 192.0.2.9 is already in pool.p"},
	// VIPs.
	{web + "announce = 'bgp'", "needs [bgp]"},
	{web + "announce = ['arp', 'arp']", "listed twice"},
	{web + "announce = ['none', 'arp']", "cannot go with"},
	{web + "announce = 'exec'", "needs exec = {"},
	{web + "announce = 'upnp'", "add a [service.NAME]"},
	{web + "[service.s]\nvip = 'web'\nport = 80\nforward = 'nat'\nservers = [{ address = '192.0.2.11', check = [] }]", "is empty; write false"},
	{web + "announce = 'upnp'\naccept = false\n[service.s]\nvip = 'web'\nport = 80\nbalancer = 'none'\nservers = ['192.0.2.11']", "which accept = false forbids"},
	{web + "exec.assign = 'x'", `no effect without "exec"`},
	{web + "bgp.prepend = 1", `no effect without "bgp"`},
	{peer + web + "announce = 'bgp'\nbgp.communities = '70000:1'", "from 0 to 65535"},
	{web + "anycast = true", `set announce to "bgp" or "route"`},
	{web + "anycast = true\nannounce = 'route'\nprefer = 'a'", "prefer needs a single holder"},
	{"vip.a = { anycast = true, announce = 'route', resolve = 'a.example' }", "list the addresses"},
	{web + "nodes = []", "none or all"},
	{web + "nodes = 'a'\nprefer = 'b'", "b is not in nodes"},
	{web + "preempt_after = '1s'", "needs prefer"},
	{web + "avoid = 'web'", "itself"},
	{web + "avoid = 'a'\n[vip.a]\naddresses = '192.0.2.1'\nanycast = true\nannounce = []", "no holder to avoid"},
	{web + "require = 'haprxy'\n[check.haproxy]\nlink = 'e'", `there is no [check.haprxy]; did you mean "haproxy"?`},
	{web + "require = 'service.x'", "there is no [service.x]"},
	{strings.Replace(nat, "[service", "require = 's'\n[service", 1), `write "service.s"`},
	{web + "snat_sources = '2001:db8::/32'", "no IPv6 address"},
	{web + "on_acquire = '/bin/systemctl start x'", "without a shell"},
	{web + "on_acquire = ['systemctl start x']", "without a shell"},
	{web + "on_acquire = []", "names no program"},
	// Checks.
	{"[check.c]", "needs one of http, tcp"},
	{"check.c = { tcp = 'h:1', link = 'e' }", "tcp and link exclude"},
	{"check.c = { patroni = true, role = 'primary' }", "takes the address of Patroni's REST API"},
	{"check.c = { patroni = 'h:1' }", "role is required"},
	{"check.c = { patroni = 'h:1', role = 'master' }", `"master" is not one of "primary", "replica" or "readable"`},
	{"check.c = { patroni = 'h:1/primary', role = 'primary' }", "takes no path or query"},
	{"check.c = { patroni = ':8008', role = 'primary' }", "patroni needs a host"},
	{"check.c = { patroni = 'h:1', role = 'primary', max_lag = 1 }", `max_lag does not apply to role = "primary"`},
	{"check.c = { patroni = 'h:1', role = 'replica', max_lag = '10s' }", `"10s" is not a size`},
	{"check.c = { patroni = 'h:1', role = 'replica', max_lag = 0 }", `"0" is not a size`},
	{"check.c = { patroni = 'h:1', role = 'replica', max_lag = '99999999999TB' }", "is not a size"},
	{"check.c = { patroni = 'h:1', role = 'replica', insecure = true }", "insecure is only for https"},
	{"check.c = { http = 'h:1', role = 'replica' }", "role is only for patroni checks"},
	{"check.c = { tcp = 'h:1', body = 'x' }", "body is only for http checks"},
	{"check.c = { tcp = 'h:1', expect = 'x' }", "expect is only for udp and file checks"},
	{"check.c = { udp = 'h:1', reject = 'x' }", "reject is only for file checks"},
	{"check.c.ping = true", "ping needs a host"},
	{"check.c.ping = false", "names no host"},
	{"check.c.ping = '192.0.2.1:80'", "ping uses none"},
	{"check.c.ping = '224.0.0.1'", "multicast"},
	{"check.c.ping = 'fe80::1'", `as in "fe80::1%eth0"`},
	{"check.c.process = '/usr/sbin/haproxy'", "the program's name alone"},
	{"check.c.process = ' '", "is empty"},
	{"[check.c]\nlink = 'e'\ntimeout = '4s'", ":3: check.c: timeout (4s) must not exceed interval (1s)"},
	{"check.c = { link = 'e', interval = 10, timeout = '4s' }", "needs a unit"},
	{"check.c.tcp = ':80'", "needs a host and a port"},
	{"check.c.http = 'http://:80/'", "needs a host and a port"},
	{"check.c.http = 'ftp://h/'", "not an http or https URL"},
	{"check.c = { http = 'http://h', insecure = true }", "only for https"},
	{"check.c = { http = 'https://h', insecure = true, ca_file = 'c' }", "no effect with insecure"},
	{"check.c = { http = 'http://h', body = '(' }", "missing closing )"},
	{"check.c.dns = 'h'", "query is required"},
	{"check.c = { etcd_key = '/k', rise = 2 }", "does not apply to etcd_key"},
	{"check.'service.c'.link = 'e'", "cannot start with"},
	// Services.
	{service + "port = 80", "forward is required"},
	{service + "forward = 'nat'", "needs one of port or fwmark"},
	{service + "forward = 'nat'\nport = 0", "from 1 to 65535"},
	{"service.s = { port = 1, forward = 'nat' }", "needs one of vip or address"},
	{"service.s = { vip = 'x', port = 1, forward = 'nat' }", "there is no [vip.x]"},
	{nat + "protocol = 'udp'", "only a TCP port has a default check"},
	{nat + "check = 'tcp'", "must be a table such as"},
	{nat + "scheduler = 'wrrr'", `did you mean "wrr"?`},
	{nat + "scheduler_flags = 'mh-port'", `not of "wlc"`},
	{nat + "balancer = 'none'", "forward is for IPVS"},
	{nat + "tunnel_type = 'gre'", `only for forward = "tunnel"`},
	{tunnel + "tunnel_type = 'gue'", "needs tunnel_port"},
	{tunnel + "tunnel_port = 1", `only for tunnel_type = "gue"`},
	{direct + "servers = '198.51.100.1:8080'", "cannot change the port"},
	{direct + "node_port = 81", "cannot change the port"},
	{"service.s = { address = '192.0.2.1', port = 1, forward = 'nat', node_port = 1 }", "needs a VIP with one holder"},
	{direct + "servers = '192.0.2.100'", "the service's own address"},
	{nat + "check = { http = 'http://:80/', body_md5 = 'abc' }", "not 32 hexadecimal digits"},
	{nat + "servers = ['198.51.100.1', { address = '198.51.100.1', node = 'a' }]", "listed twice"},
	{nat + "servers = [{ address = '198.51.100.1', node = 'a' }, '198.51.100.1']", "listed twice"},
	{nat + "servers = ['198.51.100.1', '198.51.100.1:80']", "listed twice"},
	{nat + "servers = '[2001:db8::1]:80'", "no IPv6 address"},
	{nat + "[[service.s.servers]]\naddress = '198.51.100.1'\n[[service.s.servers]]\naddress = '198.51.100.2'\nweight = -1", ":11: service.s.servers.weight"},
	{nat + `labels.a = "x\ny"`, "line break"},
	{nat + "[service.t]\nvip = 'web'\nport = [81, 80]\nforward = 'nat'", "service.s listens on tcp port 80"},
	{nat + "[service.t]\naddress = '192.0.2.100'\nport = 80\nforward = 'nat'", "service.s listens on tcp port 80"},
	{service + "fwmark = 1\nforward = 'nat'\ncheck.tcp = ':'\nservers = '198.51.100.1'", "give the check one"},
	{service + "fwmark = 1\nforward = 'nat'\ncheck = false\nprotocol = 'udp'", "no effect with fwmark"},
	{"ipvs.sync.id = 1", "interface is required"},
	// Routing and templates.
	{"[bgp]", "asn is required"},
	{"bgp.asn = 23456", "give the real one"},
	{"bgp = { asn = 1, hold_time = '2s' }", "use 3s to"},
	{"bgp = { asn = 1, router_id = '2001:db8::1' }", "not IPv4"},
	{"bgp = { asn = 1, peer.a.address = 'fe80::1' }", `"fe80::1%eth1"`},
	{peer + "interface = 'e'", "exclude each other"},
	{peer + "source = '2001:db8::1'", "source is IPv6 but address is IPv4"},
	{peer + "[bgp.peer.b]\naddress = '192.0.2.254'", "the same router as the peer a"},
	{strings.Replace(peer, "\n", "\ngraceful_restart = '1m'\n", 1) + web + "announce = 'bgp'", "only for anycast"},
	{"route.table = 255", "the kernel's own"},
	{"route.protocol = 2", "from 5 to 255"},
	{"template.t.source = 'a'", "target is required"},
	{"template.t = { source = 'a', target = 'a' }", "overwrite the source of template.t"},
}

func TestMistakes(t *testing.T) {
	for _, m := range mistakes {
		t.Run(m.want, func(t *testing.T) {
			_, err := Parse(testPath, []byte(m.text))
			expectOne(t, err, m.want)
		})
	}
}

func TestEveryMistakeAtOnce(t *testing.T) {
	_, err := Parse("vipd.toml", []byte(`failover = 500ms
[check.c]
exec = ["sh", "-c", """
  true
"""]
rise = 0
[vip.web]
require = ["nope"]
addresses = [
  "192.0.2.100", # "a comment", [
  "224.0.0.1",
]
`))
	want := `vipd.toml:1: failover: is not a number, true or false, so it needs quotes (") around it
vipd.toml:6: check.c.rise: "0" is not a whole number from 1 to 1000
vipd.toml:8: vip.web.require: there is no [check.nope]
vipd.toml:11: vip.web.addresses: 224.0.0.1 is a multicast address; use a unicast one`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestMessagesKeepSecretsAndEscapesOut(t *testing.T) {
	for _, text := range []string{
		"etcd.password = 'hunter2'",
		"etcd.password = hunter2",
		"etcd.endpoints = 'https://root:hunter2@192.0.2.1'",
		"check.c.http = 'http://root:hunter2@192.0.2.1'",
		"check.c.http = 'http://192.0.2.1:x/?token=hunter2'",
		`vip."\u001b[2J".addresses = "\u001b[2J"`,
	} {
		_, err := Parse(testPath, []byte(text))
		if err == nil || strings.Contains(err.Error(), "hunter") || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s gave %q", text, err)
		}
	}
}
