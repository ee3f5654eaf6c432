package lab

import (
	"errors"
	"os"
	"regexp"
	"strings"
)

// StartKeepalived runs keepalived on the file keepalived.conf in Dir. Its @ conditions go by the host's name.
func (h *Host) StartKeepalived() *Process {
	h.lab.t.Helper()
	_ = errors.Join(os.Remove(h.Path("pid")), os.Remove(h.Path("vrrp.pid")), os.Remove(h.Path("checkers.pid"))) // left by a power loss
	return h.Start("keepalived", "--dont-fork", "--dont-respawn", "--log-console", "--no-syslog",
		"--config-id", h.Name, "--use-file", h.Path("keepalived.conf"), "--pid", h.Path("pid"), "--vrrp_pid", h.Path("vrrp.pid"), "--checkers_pid", h.Path("checkers.pid"))
}

// ImportKeepalived gives every node the import of the keepalived.conf that each of from has, which must lose nothing.
func (c *Cluster) ImportKeepalived(from ...*Node) {
	c.t.Helper()
	args := []string{"import", "keepalived"}
	for _, n := range from {
		args = append(args, n.Name+"="+n.Path("keepalived.conf"))
	}
	toml := c.FillIn(c.Client.Run(Binary(c.t, "vipd"), args...))
	for _, n := range c.Nodes {
		n.Configure(toml)
	}
}

// FillIn gives the output of `vipd import` the cluster's etcd, as an operator would.
func (c *Cluster) FillIn(imported string) string {
	c.t.Helper()
	if !strings.Contains(imported, "\n[etcd]\n") {
		c.t.Fatalf("lab: the import has no [etcd] to fill in:\n%s", imported)
	}
	// With an etcd of its own, a pair needs no referee.
	imported = regexp.MustCompile(`(?m)^(referee|members|secret_file) = .*\n`).ReplaceAllString(imported, "")
	imported = strings.ReplaceAll(imported, "/run/vipd/", "") // a node's runtime directory is its Dir
	return strings.Replace(imported, "\n[etcd]\n", c.TOML(""), 1)
}
