package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// command is a program that the configuration names.
type command struct {
	program string
	keys    []string // where it is named
	acts    bool     // somewhere as a hook, and not only as a check
	err     error    // why it cannot start
}

// findCommands looks at each program without running it: a hook has effects.
func findCommands(cfg *config.Config) []command {
	byProgram := map[string]command{}
	add := func(key string, line config.Command, acts bool) {
		if len(line) > 0 {
			c := byProgram[line[0]]
			byProgram[line[0]] = command{program: line[0], keys: append(c.keys, key), acts: c.acts || acts}
		}
	}
	for _, name := range sortedKeys(cfg.VIPs) {
		v, key := cfg.VIPs[name], "vip."+name
		for _, hook := range config.Hooks {
			add(key+"."+string(hook), v.Hook(hook), true)
		}
		add(key+".exec.assign", v.Exec.Assign, true)
		add(key+".exec.verify", v.Exec.Verify, false)
	}
	for _, name := range sortedKeys(cfg.Services) {
		for _, hook := range []config.Hook{config.OnServerUp, config.OnServerDown} {
			add("service."+name+"."+string(hook), cfg.Services[name].Hook(hook), true)
		}
	}
	for key, check := range cfg.AllChecks() {
		add(key+".exec", check.Exec, false)
	}
	for _, name := range sortedKeys(cfg.Templates) {
		add("template."+name+".validate", cfg.Templates[name].Validate, false)
		add("template."+name+".notify", cfg.Templates[name].Notify, true)
	}
	var found []command
	for _, program := range sortedKeys(byProgram) {
		c := byProgram[program]
		c.err = startable(program)
		found = append(found, c)
	}
	return found
}

// startable returns why the kernel would refuse to start a program.
func startable(program string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return errors.Unwrap(err) // without "exec:" and the name again
	}
	file, err := os.Open(path)
	if err != nil {
		return nil //nolint:nilerr // a binary needs no read permission
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 256)) // as much as the kernel reads
	if err != nil || bytes.HasPrefix(head, []byte("\x7fELF")) {
		return err
	}
	first, _, _ := strings.Cut(string(head), "\n")
	line, isScript := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	switch {
	case !isScript || len(words) == 0:
		return errors.New(`it does not begin with a "#!" line`)
	case strings.HasSuffix(line, "\r"):
		return errors.New("it has Windows line endings")
	case filepath.Base(words[0]) == "env" && len(words) > 1 && !strings.HasPrefix(words[1], "-"):
		words = words[1:]
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return fmt.Errorf("its interpreter %s cannot be run", words[0])
	}
	return nil
}

// polkitRules is there where polkit is. Only root and polkit may look inside.
const polkitRules = "/etc/polkit-1/rules.d"

func (c command) managesUnits() bool {
	return c.acts && slices.Contains([]string{"systemctl", "service"}, filepath.Base(c.program))
}

// polkitCommands is only advice, since the rule may well be there.
func polkitCommands(f *facts, r *report) {
	for _, c := range f.commands {
		if c.managesUnits() && !f.privileged && f.exists(polkitRules) {
			r.found(diag.HookNeedsPolkit, "unless there is one, copy /usr/share/vipd/polkit.rules into "+polkitRules+" and name the unit in it",
				"%s (%s) works only if a polkit rule allows it, which vipd cannot see", c.program, api.Few(c.keys))
		}
	}
}

func commands(f *facts, r *report) {
	const dropIn = "link /usr/share/vipd/privileged.conf into /etc/systemd/system/vipd.service.d/"
	for _, c := range f.commands {
		needsRoot := slices.Contains([]string{"sudo", "su", "doas"}, filepath.Base(c.program)) || c.managesUnits() && !f.exists(polkitRules)
		switch {
		case c.err != nil:
			r.found(diag.HookCannotRun, "make it a program that the daemon's user can run; the unit hides /home, /root and /tmp",
				"%s (%s) cannot run: %v", c.program, api.Few(c.keys), c.err)
		case needsRoot && !f.privileged:
			r.found(diag.HookNeedsRoot, dropIn, "%s (%s) needs root, and vipd runs without", c.program, api.Few(c.keys))
		}
	}
	for _, name := range sortedKeys(f.cfg.Templates) {
		if dir := filepath.Dir(f.cfg.Templates[name].Target); f.readOnly[dir] {
			r.found(diag.TemplateUnwritable, "make it writable for the daemon's user and add it to the unit's ReadWritePaths=, or "+dropIn,
				"template %s cannot be written: vipd may not write in %s", name, dir)
		}
	}
}
