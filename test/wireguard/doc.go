// Package wireguard tests the WireGuard recipe of docs/recipes.md. It needs a
// kernel with WireGuard and the build tag system: see `make test-system`.
package wireguard
