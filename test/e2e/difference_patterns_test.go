package e2e

// conventions start every pattern's file.
const conventions = `
global_defs {
    vrrp_version 3
    script_user root
}
$USUAL= \
    interface eth0 \
    advert_int 0.7
$ADDRESS= \
    virtual_router_id 51 \
    virtual_ipaddress { \
        192.0.2.100/24 \
    }
$TELL_EACH= \
    notify_master "./tell master" \
    notify_backup "./tell backup" \
    notify_fault "./tell fault" \
    notify_stop "./tell stop"
`

var patterns = []pattern{{
	name: "a proxy pair with a weight",
	conf: `
vrrp_script proxy {
    script "./healthy"
    weight 2
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    @lb1 priority 101
    @lb2 priority 100
    track_script {
        proxy
    }
    notify ./tell
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 INSTANCE WEB BACKUP 101; lb1 INSTANCE WEB MASTER 103"},
		{starts("lb2"), "lb1", "lb2 INSTANCE WEB BACKUP 100"},
		{sickens("lb1"), "lb2", "lb1 INSTANCE WEB BACKUP 101; lb2 INSTANCE WEB MASTER 102"},
		{sickens("lb2"), "lb1", "lb1 INSTANCE WEB MASTER 101; lb2 INSTANCE WEB BACKUP 100"},
		{stops("lb1"), "lb2", "lb1 INSTANCE WEB STOP 101; lb2 INSTANCE WEB MASTER 100"},
	},
	differences: map[string]string{ // keepalived's first call comes before the script's first result
		"lb1 starts": "lb1 INSTANCE WEB BACKUP 103; lb1 INSTANCE WEB MASTER 103",
		"lb2 starts": "lb2 INSTANCE WEB BACKUP 102",
	},
}, {
	name: "a database that does not move back",
	conf: `
vrrp_script database {
    @lb1 script "./healthy lb1"
    @lb2 script "./healthy lb2"
    fall 2
}
vrrp_instance DB {
    $USUAL
    $ADDRESS
    state BACKUP
    nopreempt
    @lb1 priority 150
    track_script {
        database
    }
    $TELL_EACH
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb2", "lb1 fault; lb2 master"},
		{recovers("lb1"), "lb2", "lb1 backup"},
		{action{"time passes", func(*pair) {}}, "lb2", ""},
		{stops("lb1"), "lb2", "lb1 stop"},
		{sickens("lb2"), "nobody", "lb2 fault"},
	},
}, {
	name: "a process by killall",
	conf: `
vrrp_script running {
    script "killall -0 SERVICE"
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    track_script {
        running
    }
    notify ./tell
}`,
	steps: []step{
		{starts("lb1"), "nobody", "lb1 INSTANCE WEB FAULT 100"},
		{serviceStarts, "lb1", "lb1 INSTANCE WEB BACKUP 100; lb1 INSTANCE WEB MASTER 100"},
		{serviceDies, "nobody", "lb1 INSTANCE WEB FAULT 100"},
		{stops("lb1"), "nobody", "lb1 INSTANCE WEB STOP 100"},
	},
}, {
	name: "a gateway with routes and rules",
	conf: `
vrrp_sync_group GATEWAY {
    group {
        OUTSIDE
        INSIDE
    }
    notify ./tell
}
vrrp_instance OUTSIDE {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    virtual_routes {
        203.0.113.0/24 via 192.0.2.254 dev eth0 metric 5
        default via 192.0.2.254 table 7
    }
    virtual_rules {
        from 198.51.100.0/24 table 7
    }
}
vrrp_instance INSIDE {
    interface eth1
    advert_int 0.7
    virtual_router_id 52
    @lb1 priority 150
    virtual_ipaddress {
        198.51.100.100/24
    }
}`,
	marks: []string{
		"ip address show eth1 | grep 198.51.100.100/24",
		"ip route | grep '203.0.113.0/24 via 192.0.2.254 dev eth0 .*metric 5'",
		"ip route show table 7 | grep 'default via 192.0.2.254'",
		"ip rule | grep '^16384:.from 198.51.100.0/24 lookup 7'",
	},
	steps: []step{
		{starts("lb1"), "lb1", "lb1 GROUP GATEWAY BACKUP 0; lb1 GROUP GATEWAY MASTER 0"},
		{starts("lb2"), "lb1", "lb2 GROUP GATEWAY BACKUP 0"},
		{losesEth1("lb1"), "lb2", "lb1 GROUP GATEWAY FAULT 0; lb2 GROUP GATEWAY MASTER 0"},
		{regainsEth1("lb1"), "lb1", "lb1 GROUP GATEWAY BACKUP 0; lb1 GROUP GATEWAY MASTER 0; lb2 GROUP GATEWAY BACKUP 0"},
	},
}, {
	name: "an uplink by ping",
	conf: `
vrrp_script uplink {
    script "ping -c 1 -W 1 192.0.2.254"
    weight -60
    fall 2
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    track_script {
        uplink
    }
    $TELL_EACH
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{losesGateway("lb1"), "lb2", "lb1 backup; lb2 master"},
		{gatewayReturns, "lb1", "lb1 master; lb2 backup"},
	},
}, {
	name: "a maintenance file and a label",
	conf: `
track_file maintenance {
    file sick
}
vrrp_instance WEB {
    $USUAL
    virtual_router_id 51
    @lb1 priority 150
    preempt_delay 1
    garp_master_delay 1
    virtual_ipaddress {
        192.0.2.100/24 dev eth0 label eth0:web
    }
    track_file {
        maintenance weight 0
    }
    $TELL_EACH
}`,
	marks: []string{"ip address show label eth0:web | grep 192.0.2.100"},
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb2", "lb1 fault; lb2 master"},
		{recovers("lb1"), "lb1", "lb1 backup; lb1 master; lb2 backup"},
	},
}, {
	name: "a router with a virtual MAC",
	conf: `
vrrp_instance ROUTER {
    $USUAL
    virtual_router_id 51
    @lb1 priority 150
    use_vmac
    vmac_xmit_base
    virtual_ipaddress {
        192.0.2.100/24
        192.0.2.110/24 dev eth0
        198.51.100.100/24 dev eth1
    }
    virtual_ipaddress_excluded {
        2001:db8::100/64
    }
    notify_master "./tell master"
}`,
	marks: []string{
		"ip address show to 192.0.2.100 | grep -Eo '(vrrp|vipdmac)[.0-9a-f]+' | xargs -rn1 ip link show | grep 00:00:5e:00:01:33",
		"ip address show to 192.0.2.110 | grep -Eo '(vrrp|vipdmac)[.0-9a-f]+' | xargs -rn1 ip link show | grep 00:00:5e:00:01:33",
		"ip address show eth0 | grep 2001:db8::100",
		"ip address show eth1 | grep 198.51.100.100",
	},
	steps: []step{
		{starts("lb1"), "lb1", "lb1 master"},
		{starts("lb2"), "lb1", ""},
		{losesPower("lb1"), "lb2", "lb2 master"},
	},
}, {
	name: "an address that a script moves",
	conf: `
vrrp_script service {
    script "./healthy"
}
vrrp_instance ELASTIC {
    $USUAL
    virtual_router_id 51
    version 2
    advert_int 1
    @lb1 priority 150
    @lb1 unicast_peer {
    @lb1     192.0.2.2
    @lb1 }
    @lb2 unicast_peer {
    @lb2     192.0.2.1
    @lb2 }
    track_script {
        service
    }
    $TELL_EACH
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb2", "lb1 fault; lb2 master"},
		{recovers("lb1"), "lb1", "lb1 backup; lb1 master; lb2 backup"},
		{stops("lb1"), "lb2", "lb1 stop; lb2 master"},
	},
}, {
	name: "two active nodes and lines that mislead",
	conf: `
vrrp_instance ONE {
    $USUAL
    $ADDRESS
    @lb1 priority 120
    @lb2 state MASTER
    notify ./tell
}
vrrp_instance TWO {
    $USUAL
    virtual_router_id 52
    @lb1 priority 200
    @lb2 priority 300
    virtual_ipaddress {
        192.0.2.101/24
    }
    notify ./tell
}
vrrp_instance TWO {
    $USUAL
    virtual_router_id 53
    virtual_ipaddress {
        192.0.2.102/24
    }
    notify ./tell
}`,
	steps: []step{
		{starts("lb1"), "lb1 lb1 nobody", "lb1 INSTANCE ONE BACKUP 120; lb1 INSTANCE ONE MASTER 120; lb1 INSTANCE TWO BACKUP 200; lb1 INSTANCE TWO MASTER 200"},
		{starts("lb2"), "lb2 lb1 nobody", "lb1 INSTANCE ONE BACKUP 120; lb2 INSTANCE ONE MASTER 255; lb2 INSTANCE TWO BACKUP 100"},
		{stops("lb1"), "lb2 lb2 nobody", "lb1 INSTANCE ONE STOP 120; lb1 INSTANCE TWO STOP 200; lb2 INSTANCE TWO MASTER 100"},
	},
	differences: map[string]string{ // at 255, keepalived is never a backup
		"lb2 starts": "lb1 INSTANCE ONE BACKUP 120; lb2 INSTANCE ONE BACKUP 255; lb2 INSTANCE ONE MASTER 255; lb2 INSTANCE TWO BACKUP 100",
	},
}, {
	name: "weights in a sync group",
	conf: `
vrrp_script proxy {
    script "./healthy"
    weight -60
}
vrrp_sync_group BOTH {
    group {
        V4
        V6
    }
    $TELL_EACH
}
vrrp_instance V4 {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    track_script {
        proxy
    }
    track_interface {
        eth1 weight -60
    }
}
vrrp_instance V6 {
    $USUAL
    virtual_router_id 52
    @lb1 priority 150
    virtual_ipaddress {
        2001:db8::100/64
    }
    track_interface {
        eth1 weight -60
    }
}`,
	marks: []string{"ip address | grep 2001:db8::100"},
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb1", ""},                         // the script is ignored
		{losesEth1("lb1"), "lb2", "lb1 backup; lb2 master"}, // the link's weight is not, whatever keepalived logs
		{losesEth1("lb2"), "lb1", "lb1 master; lb2 backup"}, // and it is no fault, so the better of the two holds
	},
}, {
	name: "a weight on a sync group itself",
	conf: `
vrrp_script proxy {
    script "./healthy"
    weight -60
}
vrrp_sync_group BOTH {
    group {
        V4
        V6
    }
    track_script {
        proxy
    }
    $TELL_EACH
}
vrrp_instance V4 {
    $USUAL
    $ADDRESS
    @lb1 priority 150
}
vrrp_instance V6 {
    $USUAL
    virtual_router_id 52
    @lb1 priority 150
    virtual_ipaddress {
        2001:db8::100/64
    }
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb2", "lb1 backup; lb2 master"},
		{sickens("lb2"), "lb1", "lb1 master; lb2 backup"},
	},
}, {
	name: "a check that stops keepalived",
	conf: `
vrrp_script proxy {
    script "./stopper"
    weight 2
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    track_script {
        proxy
    }
    $TELL_EACH
}`,
	steps: []step{
		{starts("lb1"), "lb1", "lb1 backup; lb1 master"},
		{starts("lb2"), "lb1", "lb2 backup"},
		{sickens("lb1"), "lb2", "lb1 stop; lb2 master"},
		{recovers("lb1"), "lb2", ""},
		{isBroughtBack("lb1"), "lb1", "lb1 backup; lb1 master; lb2 backup"},
	},
}, {
	name: "mail",
	conf: `
global_defs {
    smtp_server 192.0.2.254 2525
    notification_email {
        ops@example.org
        night@example.org
    }
    @lb1 notification_email_from lb@example.org
    @lb1 smtp_helo_name lb.example.org
    @lb1 router_id East
}
vrrp_script proxy {
    script "./healthy"
}
vrrp_sync_group ALL {
    group {
        WEB
    }
    @lb2 smtp_alert
}
vrrp_instance WEB {
    $USUAL
    $ADDRESS
    @lb1 priority 150
    @lb1 smtp_alert
    track_script {
        proxy
    }
}`,
	steps: []step{
		{starts("lb1"), "lb1", lb1Mails + "Entering BACKUP state|=> VRRP Instance is no longer owning VRRP VIPs <=; " +
			lb1Mails + "Entering MASTER state|=> VRRP Instance is now owning VRRP VIPs <="},
		{starts("lb2"), "lb1", lb2Mails + "Entering BACKUP state|=> All VRRP group instances are now in BACKUP state <="},
		{sickens("lb1"), "lb2", lb1Mails + "Entering FAULT state|=> VRRP Instance is no longer owning VRRP VIPs <=; " +
			lb2Mails + "Entering MASTER state|=> All VRRP group instances are now in MASTER state <="},
		{stops("lb1"), "lb2", ""},
	},
}}

const (
	lb1Mails = "lb1 lb.example.org|<lb@example.org>|<ops@example.org>|<night@example.org>|lb@example.org|ops@example.org, night@example.org|[East] VRRP Instance WEB - "
	lb2Mails = "lb2 HOST|<root@HOST>|<ops@example.org>|<night@example.org>|root@HOST|ops@example.org, night@example.org|[HOST] VRRP Group ALL - "
)
