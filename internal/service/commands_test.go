package service

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/registry"
	"github.com/vipd-project/vipd/internal/store/storetest"
)

func TestCommands(t *testing.T) {
	s := newStory(t, nat80+"node_port = 80\nservers = [\"198.51.100.1\"]")
	s.Nodes[2].Drained = true
	etcd, ctx := storetest.New(t), t.Context()
	c := Commands{
		Farm:     New(Options{Log: slog.New(slog.DiscardHandler), Changed: func() {}}),
		Registry: registry.New(registry.Options{Store: etcd, File: s.Config}),
	}
	c.Farm.Set(s.Input)
	lease, err := etcd.Client().Grant(ctx, 600)
	if err == nil {
		_, err = etcd.Client().Put(ctx, etcd.Prefix()+"server/web/198.51.100.3", `{"v": 1}`, clientv3.WithLease(lease.ID))
	}
	if err != nil {
		t.Fatal(err)
	}
	add := func(weight uint32) func(context.Context, api.ServerRequest) error {
		return func(ctx context.Context, req api.ServerRequest) error {
			return c.AddServer(ctx, api.AddServerRequest{ServerRequest: req, Weight: weight})
		}
	}
	for i, step := range []struct {
		do      func(context.Context, api.ServerRequest) error
		address string
		refusal string
		records string // afterwards, unless refused
	}{
		{add(1), "198.51.100.3:80", "registered itself", ""},
		{c.RemoveServer, "198.51.100.3:80", "", "[] []"},
		{add(2), "198.51.100.2:0", "", "[198.51.100.2:80*2] []"},
		{add(0), "198.51.100.2:80", "", "[198.51.100.2:80*0] []"},
		{add(1 << 16), "198.51.100.2:80", "more than", ""},
		{add(1), "224.0.0.1:80", "not an address", ""},
		{add(1), "192.0.2.100:80", "itself", ""},
		{add(1), "198.51.100.1:80", "in the file", ""},
		{c.RemoveServer, "198.51.100.1:0", "in the file", ""},
		{c.RemoveServer, "192.0.2.2:80", "is a node", ""},
		{c.RemoveServer, "198.51.100.9:80", "has no server", ""},
		{c.DrainServer, "198.51.100.9:80", "has no server", ""},
		{c.ResumeServer, "192.0.2.3:80", "node is drained", ""},
		{c.DrainServer, "198.51.100.2:0", "", "[198.51.100.2:80*0] [198.51.100.2:80]"},
		{c.RemoveServer, "198.51.100.2:0", "", "[] []"},
		{c.DrainServer, "198.51.100.1:0", "", "[] [198.51.100.1:80]"},
		{c.ResumeServer, "198.51.100.1:80", "", "[] []"},
	} {
		err := step.do(ctx, api.ServerRequest{Service: "web", Address: netip.MustParseAddrPort(step.address)})
		if step.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), step.refusal) {
				t.Errorf("step %d: %v, want %q", i, err, step.refusal)
			}
			continue
		}
		now, readErr := c.Registry.ReadServers(ctx, "web")
		if err != nil || readErr != nil {
			t.Fatalf("step %d: %v, %v", i, err, readErr)
		}
		var added []string
		for _, server := range now.Added["web"] {
			added = append(added, fmt.Sprintf("%s*%d", server.Address, server.Weight))
		}
		if got := fmt.Sprint(added, now.Drained["web"]); got != step.records {
			t.Errorf("step %d left %s, want %s", i, got, step.records)
		}
	}
	if err := c.DrainServer(ctx, api.ServerRequest{Service: "wbe"}); err == nil || !strings.Contains(err.Error(), "has: web") {
		t.Errorf("an unknown service: %v", err)
	}
}
