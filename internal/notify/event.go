// Package notify tells other programs what vipd has done: it runs hooks and
// renders templates. Neither can delay anything else.
package notify

import (
	"github.com/vipd-project/vipd/internal/config"
)

// hook is one of a VIP's commands. Its value is the key in the file.
type hook string

const (
	beforeAnnounce hook = "before_announce"
	onAcquire      hook = "on_acquire"
	onRelease      hook = "on_release"
)

func (h hook) of(vip *config.VIP) config.Command {
	switch h {
	case beforeAnnounce:
		return vip.BeforeAnnounce
	case onAcquire:
		return vip.OnAcquire
	default:
		return vip.OnRelease
	}
}

func hasHooks(vip *config.VIP) bool {
	return len(vip.BeforeAnnounce)+len(vip.OnAcquire)+len(vip.OnRelease) > 0
}
