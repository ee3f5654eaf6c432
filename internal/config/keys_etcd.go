package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"
)

// Ports that an address without one gets.
const (
	etcdPort   = 2379
	MemberPort = 9477 // for the clients of the embedded etcd; its peers use the next
)

var etcdKind = tableOf([]key[Etcd]{
	field("endpoints", listOf("list of URLs", word("URL", parseEndpoint), true), func(e *Etcd) *[]string { return &e.Endpoints },
		"The members of an etcd that runs elsewhere. The port defaults to 2379, and the scheme to `https` if `ca_file` or `cert_file` is set, else `http`.").with(perHost | needsRestart),
	// etcd silently raises a shorter lease to two seconds.
	field("ttl", seconds(MinTTL, MaxTTL), func(e *Etcd) *time.Duration { return &e.TTL },
		"The life of a node's session, and the wait of a slow takeover.").or("5s").with(needsRestart),
	field("ca_file", pathKind, func(e *Etcd) *string { return &e.CAFile },
		"The authority that signed etcd's certificates.").unset("the system's").with(perHost | needsRestart),
	field("cert_file", pathKind, func(e *Etcd) *string { return &e.CertFile },
		"A client certificate, with `key_file`.").with(perHost | needsRestart),
	field("key_file", pathKind, func(e *Etcd) *string { return &e.KeyFile },
		"The client certificate's key.").with(perHost | needsRestart),
	field("username", lineKind, func(e *Etcd) *string { return &e.Username },
		"An etcd user, with `password_file`.").with(perHost | needsRestart),
	field("password_file", pathKind, func(e *Etcd) *string { return &e.PasswordFile },
		"Holds that user's password.").with(perHost | needsRestart),
	field("members", namedOf(word("IP address", parseMember)).called("table of addresses by node"),
		func(e *Etcd) *map[string]netip.AddrPort { return &e.Members },
		"Instead of `endpoints`: these nodes run embedded etcd, and any others use it. Each listens on TCP 9477, or the port given, and on the next. Two members need a `referee` on each VIP."),
	field("secret_file", listOf("path, or list of paths", pathKind, false), func(e *Etcd) *[]string { return &e.SecretFiles },
		"With `members`: 32 bytes or more, the same on every node. etcd's mutual TLS is derived from it. Of a list, the first is used and all are accepted, so that the secret can change with no outage.").with(perHost),
}, finishEtcd)

// parseEndpoint returns scheme://host:port, with an empty scheme if s has none.
func parseEndpoint(s string) (string, error) {
	if strings.Contains(s, "@") {
		return "", errors.New("an endpoint cannot carry a user or password; use username and password_file")
	}
	scheme, rest, found := strings.Cut(strings.ToLower(s), "://")
	if !found {
		scheme, rest = "", scheme
	}
	rest = strings.TrimRight(rest, "/")
	hp, err := parseHostPort(rest)
	if found && scheme != "http" && scheme != "https" || strings.Contains(rest, "/") || err == nil && hp.Host == "" {
		return "", fmt.Errorf(`%q is not an endpoint; write it like "https://192.0.2.11:2379"`, s)
	}
	hp.Port = cmp.Or(hp.Port, etcdPort)
	return scheme + "://" + hp.join(), err
}

func parseMember(s string) (netip.AddrPort, error) {
	ap, err := parseAddrPort(s, MemberPort)
	if err == nil && ap.Port() == math.MaxUint16 {
		err = errors.New("a member also needs the next port, so the highest is 65534")
	}
	return ap, err
}

func finishEtcd(v *value, e *Etcd) {
	switch {
	case v.has("endpoints") && v.has("members"):
		v.exactlyOne("endpoints", "members")
	case v.has("endpoints"):
		finishEndpoints(v, e)
		v.forbid("is only for members", "secret_file")
	default:
		v.forbid("is only for an etcd named by endpoints", "ca_file", "cert_file", "key_file", "username", "password_file")
		if v.has("members") {
			checkMembers(v, e)
		} else {
			v.forbid("needs members, the nodes that run etcd", "secret_file")
		}
	}
}

func finishEndpoints(v *value, e *Etcd) {
	if len(e.Endpoints) == 0 && v.sound("endpoints") {
		// Standing alone by accident would give every node the VIP.
		v.refuse("endpoints", "endpoints is empty; name etcd's members, or leave the key out to stand alone")
	}
	for _, pair := range [][2]string{{"cert_file", "key_file"}, {"username", "password_file"}} {
		if v.has(pair[0]) != v.has(pair[1]) {
			v.forbid(fmt.Sprintf("is not enough; give both %s and %s", pair[0], pair[1]), pair[:]...)
		}
	}
	tls := v.has("ca_file") || v.has("cert_file")
	scheme := "http"
	if tls || strings.Contains(strings.Join(e.Endpoints, " "), "https://") {
		scheme = "https"
	}
	e.Endpoints = nil
	seen := map[string]bool{}
	for item, endpoint := range each[string](v, "endpoints") {
		given, host, _ := strings.Cut(endpoint, "://")
		switch {
		case given == "http" && tls:
			item.errorf("%s would not use ca_file or cert_file; write https://%s", endpoint, host)
		case given != "" && given != scheme:
			item.errorf("%s is not encrypted while others are; give every endpoint the same scheme", endpoint)
		case seen[host]:
			item.errorf("%s is listed twice", host)
		}
		seen[host] = true
		e.Endpoints = append(e.Endpoints, scheme+"://"+host)
	}
}

func checkMembers(v *value, e *Etcd) {
	if !v.has("secret_file") || len(e.SecretFiles) == 0 && v.sound("secret_file") {
		v.refuse("secret_file", "members needs secret_file, a secret that all nodes share; `vipd init` makes one")
	}
	if !v.sound("members") {
		return
	}
	if len(e.Members) == 0 {
		v.refuse("members", "members is empty; name the nodes that run etcd, or leave the key out to stand alone")
	}
	users := map[netip.AddrPort]string{}
	for item, client := range each[netip.AddrPort](v, "members") {
		for _, port := range []netip.AddrPort{client, netip.AddrPortFrom(client.Addr(), client.Port()+1)} {
			if other, taken := users[port]; taken {
				item.errorf("%s also listens on %s; each member needs its own address, or its own two ports", other, port)
			}
			users[port] = item.key
		}
	}
}
