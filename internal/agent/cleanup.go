package agent

import (
	"context"
	"errors"
	"log/slog"

	"github.com/vipd-project/vipd/internal/announce/route"
	"github.com/vipd-project/vipd/internal/ipvs"
	"github.com/vipd-project/vipd/internal/netif"
	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/notify"
)

// Cleanup removes what a dead vipd left in this network namespace, and runs the
// hooks that it owed. It refuses while one is running.
func Cleanup(ctx context.Context, stateDir string, keepConnections bool, log *slog.Logger) error {
	lock, err := netif.Lock()
	if err != nil {
		if lacking := netif.Check(); lacking != nil {
			return lacking
		}
		return err
	}
	defer lock.Close()
	return errors.Join(route.Cleanup(), fence.Cleanup(log), ipvs.Cleanup(log, keepConnections), notify.RunOwed(ctx, stateDir, log))
}
