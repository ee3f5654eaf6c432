package config

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// Definitions returns a hash of each check and service, by its name in require.
// Two that have the same one ask the same of their hosts, whatever they are called.
// Unlike Digest it leaves no key out, since a mistake can be in any.
func Definitions(c *Config) map[string]string {
	hash := func(s setting) string {
		sum := sha256.Sum256([]byte(c.withoutFolder(s.render(0))))
		return fmt.Sprintf("%x", sum[:8])
	}
	definitions := make(map[string]string, len(c.Checks)+len(c.Services))
	for name, check := range c.Checks {
		definitions[name] = hash(nodeCheckKind.show(check.onAnyNode(c.Node)))
	}
	for name, s := range c.Services {
		service := *s
		service.Checks, service.Servers = allOnAnyNode(s.Checks, c.Node), slices.Clone(s.Servers)
		for i, server := range s.Servers {
			if server.Checks != nil {
				service.Servers[i].Checks = new(allOnAnyNode(*server.Checks, c.Node))
			}
		}
		definitions[ServicePrefix+name] = hash(serviceKind.show(&service))
	}
	return definitions
}

// onAnyNode returns the check without the default that names the node.
func (c *Check) onAnyNode(node string) *Check {
	check := *c
	if check.Equals == node {
		check.Equals = ""
	}
	return &check
}

func allOnAnyNode(checks []*Check, node string) (all []*Check) {
	for _, check := range checks {
		all = append(all, check.onAnyNode(node))
	}
	return all
}
