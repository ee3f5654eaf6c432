package doctor

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/diag"
)

// networkdDirs hold networkd's files, the weakest first.
var networkdDirs = []string{"lib", "usr/lib", "usr/local/lib", "run", "etc"}

// otherBFD finds FRR's bfdd, which aborts if vipd has the port first. Its watchdog names it even then, and is in plain sight.
func otherBFD(f *facts, r *report) {
	if !slices.ContainsFunc(f.status.BGP, func(p api.BGPPeer) bool { return p.BFD != "" }) {
		return
	}
	lines, _ := fs.Glob(f.root, "proc/[0-9]*/cmdline") // the pattern is valid
	watched := slices.ContainsFunc(lines, func(name string) bool {
		words := strings.Split(f.read("/"+name), "\x00")
		return path.Base(words[0]) == "watchfrr" && slices.Contains(words, "bfdd")
	})
	if watched || slices.Contains(strings.Fields(f.read("/etc/frr/daemons")), "bfdd=yes") {
		r.found(diag.BFDPortWanted, diag.BFDPortWanted.Fix(), "FRR runs bfdd on this host, which needs UDP port 3784 as vipd's BFD does, and aborts if vipd has it first")
	}
}

// networkManagers reads the state that each leaves under /run: their own tools
// need D-Bus, which the sandbox may not allow.
func networkManagers(f *facts, r *report) {
	for _, l := range f.links {
		state := f.read(fmt.Sprintf("/run/systemd/netif/links/%d", l.index))
		if file := setting(state, "", "NETWORK_FILE"); file != "" && !f.networkdKeeps(file) {
			r.found(diag.NetworkdStrips,
				fmt.Sprintf("put KeepConfiguration=yes under [Network] in /etc/systemd/network/%s.d/vipd.conf, and run networkctl reload", path.Base(file)),
				"systemd-networkd removes the VIPs from %s whenever it restarts or reconfigures the link", l.name)
		}
		state = f.read(fmt.Sprintf("/run/NetworkManager/devices/%d", l.index))
		if isYes(setting(state, "device", "managed")) {
			r.found(diag.NetworkManagerStrips,
				fmt.Sprintf("drain this node before nmcli connection up or device reapply; or configure the link another way and add interface-name:%s to unmanaged-devices", l.name),
				"NetworkManager removes the VIPs from %s whenever it applies the link's profile again", l.name)
		}
	}
}

// networkdKeeps reports whether a .network file and its drop-ins leave other
// programs' addresses alone. "static" will not do: vipd's have a lifetime.
func (f *facts) networkdKeeps(file string) bool {
	dropIns := map[string]string{}
	for _, dir := range networkdDirs {
		for _, sub := range []string{"network.d", path.Base(file) + ".d"} {
			at := path.Join(dir, "systemd/network", sub)
			entries, _ := fs.ReadDir(f.root, at)
			for _, entry := range entries {
				if strings.HasSuffix(entry.Name(), ".conf") {
					dropIns[entry.Name()] = path.Join(at, entry.Name())
				}
			}
		}
	}
	texts := []string{f.read(file)}
	for _, name := range sortedKeys(dropIns) {
		texts = append(texts, f.read(dropIns[name]))
	}
	return isYes(setting(strings.Join(texts, "\n"), "Network", "KeepConfiguration"))
}

// setting returns the last value of a key in a section of an INI file.
func setting(text, section, key string) (value string) {
	current := ""
	for line := range strings.Lines(strings.ReplaceAll(text, "\uFEFF", "")) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			current = strings.Trim(line, "[]")
		} else if k, v, ok := strings.Cut(line, "="); ok && current == section && strings.TrimSpace(k) == key {
			value = strings.Trim(strings.TrimSpace(v), `"`)
		}
	}
	return value
}

func isYes(value string) bool {
	return slices.Contains([]string{"yes", "y", "true", "t", "on", "1"}, strings.ToLower(value))
}
