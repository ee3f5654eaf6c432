package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Load reads the file at path, and conf.d/*.toml beside it. Any error is an
// *Error. It looks at nothing else on the host but its name.
func Load(path string) (*Config, error) { return LoadWith(path, "", "") }

// LoadWith is Load as it would be if candidate were copied to target, which is path or a file in conf.d.
func LoadWith(path, candidate, target string) (*Config, error) {
	r := newReading(path)
	files, err := dropIns(filepath.Join(filepath.Dir(path), "conf.d"))
	if err != nil {
		r.add(Problem{File: filepath.Join(filepath.Dir(path), "conf.d"), Message: withoutPath(err).Error()})
		return nil, r.err()
	}
	if target != "" && target != path && !slices.Contains(files, target) {
		files = append(files, target)
		slices.Sort(files)
	}
	var trees []*value
	room := MaxSize
	for _, file := range append([]string{path}, files...) {
		source := file
		if file == target {
			source = candidate
		}
		data, err := ReadFile(source, room)
		if err != nil {
			p := Problem{File: source, Message: err.Error()}
			if source == path && errors.Is(err, fs.ErrNotExist) {
				p.Message += "; `vipd init` writes a first one"
			}
			r.add(p)
			return nil, r.err()
		}
		// A copy that failed half-way must not pass for "release everything" at a reload.
		if file == path && trim(PlainText(data)) == "" {
			r.add(Problem{File: file, Message: "the file is empty; if that is meant, put a comment in it"})
		}
		room -= len(data)
		trees = append(trees, r.parse(file, data))
	}
	return r.config(path, trees...)
}

// Parse is Load for one file that is already in memory. The path is only for
// messages and relative paths.
func Parse(path string, data []byte) (*Config, error) {
	r := newReading(path)
	if len(data) > MaxSize {
		r.add(Problem{File: path, Message: ErrTooLarge.Error()})
		return nil, r.err()
	}
	return r.config(path, r.parse(path, data))
}

// FlagVIP is the name of the VIP that FromFlags makes.
const FlagVIP = "default"

// FromFlags returns the configuration of one VIP with the given addresses, on
// the given etcd or standing alone. Any error is an *Error.
func FromFlags(addresses, endpoints []string) (*Config, error) {
	text := fmt.Sprintf("vip.%s.addresses = %s\n", FlagVIP, QuoteList(addresses))
	if len(endpoints) > 0 {
		text += "etcd.endpoints = " + QuoteList(endpoints)
	}
	c, err := Parse("", []byte(text))
	if e, ok := errors.AsType[*Error](err); ok {
		for i, p := range e.Problems {
			if strings.HasPrefix(p.Key, "vip") {
				e.Problems[i].Key = "--address"
			} else if strings.HasPrefix(p.Key, "etcd") {
				e.Problems[i].Key = "--endpoints"
			}
		}
	}
	return c, err
}

func newReading(path string) *reading {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		dir = "/" // the working directory is gone
	}
	return &reading{dir: dir, reference: Reference()}
}

// dropIns lists the TOML files in dir, by name. Hidden ones are editors' own.
func dropIns(dir string) (files []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, e := range entries {
		if name := e.Name(); !e.IsDir() && name[0] != '.' && strings.EqualFold(filepath.Ext(name), ".toml") {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files, err
}

// config reads the files' trees as one. Without one of them, every reference
// into it would be reported too, so a nil tree ends the reading.
func (r *reading) config(path string, trees ...*value) (*Config, error) {
	root := &value{reading: r, file: path, shape: table}
	for _, tree := range trees {
		if tree == nil {
			return nil, r.err()
		}
		root.items = append(root.items, tree.items...)
	}
	c, _ := configKind.read(root)
	if err := r.err(); err != nil {
		return nil, err
	}
	if path != "" {
		c.Path = filepath.Join(r.dir, filepath.Base(path))
	}
	return c, nil
}
