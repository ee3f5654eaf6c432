package keepalived

import (
	"strings"
	"testing"
)

func TestADoubtfulGatewayIsNoted(t *testing.T) {
	with := func(changes ...string) string { return strings.NewReplacer(changes...).Replace(instance()) }
	inner := with(" V ", " W ", "eth0", "eth1", "192.0.2", "198.51.100")
	for file, want := range map[string]string{
		instance():            silent,
		with(".100", ".1/16"): silent,
		instance() + with(" V ", " W ", ".100", ".101"): silent,
		instance() + inner:                                     `a:6: note: referee = "gateway" needs a default route by eth1 on both nodes, but the pair has addresses on several links`,
		instance() + inner + group("group { W }"):              "by eth0 on both nodes, but the pair has addresses on several links",
		with("eth0", "vxlan7"):                                 "a link of that kind",
		with(".100", ".1"):                                     "192.0.2.1 looks like the router's",
		with(".100", ".126/25"):                                "192.0.2.126 looks like the router's",
		with("192.0.2.100", "2001:db8::1/64"):                  "2001:db8::1 looks like the router's",
		instance("virtual_routes { default via 192.0.2.254 }"): "comes and goes with the VIP",
	} {
		result, err := importTexts(file, file)
		expect(t, result, err, want, noLoss)
		result, err = importTexts(file, file, file)
		expect(t, result, err, "!referee")
	}
}
