// Command man writes the manual pages. Run it from the top of the repository:
//
//	go run ./packaging/man BIN_DIR OUT_DIR
package main

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/vipd-project/vipd/internal/config/manual"
	"github.com/vipd-project/vipd/internal/ctl"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: man BIN_DIR OUT_DIR")
	}
	vipd, err := exec.Command(filepath.Join(os.Args[1], "vipd"), "manual").Output()
	if err != nil {
		log.Fatal("vipd manual: ", err)
	}
	doc, err := os.ReadFile("docs/configuration.md")
	if err != nil {
		log.Fatal(err)
	}
	for name, page := range map[string]string{
		"vipd.8":      string(vipd),
		"vipctl.8":    manual.Program(ctl.NewCommand()),
		"vipd.toml.5": manual.File(string(doc)),
	} {
		if err := os.WriteFile(filepath.Join(os.Args[2], name), []byte(page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
