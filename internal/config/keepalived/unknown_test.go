package keepalived

import "testing"

func TestABlockThatKeepalivedDoesNotKnow(t *testing.T) {
	const misread = "FILL IN: pool is left out with its block: keepalived 2.2.7 does not know it here"
	for file, wants := range map[string][]string{
		"pool a {\nsize 1\ninner { x }\n}\n" + instance("nopreempt"): of("a:1: note: pool is ignored with its block", "[vip.v]", noLoss),
		"pool {\ninner {\nvrrp_script s { }\n}\n}\n" + instance():    of(misread),
		instance("pool { x }", "priority 7"):                         of(misread),
		"vrrp_scirpt s { script /x }\n" + instance():                 of("FILL IN: vrrp_scirpt", "if vrrp_script is meant"),
		"global_def { router_id a }\n" + instance():                  of("FILL IN: global_def", "if global_defs is meant"),
		instance() + trackS:                                          of("FILL IN: track_script is left out"),
	} {
		result, err := importTexts(file)
		expect(t, result, err, wants...)
	}
}
