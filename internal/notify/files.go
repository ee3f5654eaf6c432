package notify

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vipd-project/vipd/internal/sys/statefile"
)

// stage writes data to a hidden file beside target, with target's mode and
// owner, and returns its path. The name is fixed so that crashes leave no pile.
func stage(target string, data []byte) (string, error) {
	path := filepath.Join(filepath.Dir(target), ".vipd-new."+filepath.Base(target))
	if err := statefile.Remove(path); err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, inherit(f, target), f.Sync(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}

// inherit gives f the mode and owner of the file that it will replace.
func inherit(f *os.File, target string) error {
	var old syscall.Stat_t
	if syscall.Stat(target, &old) != nil {
		return f.Chmod(0o644)
	}
	err := f.Chmod(fs.FileMode(old.Mode).Perm())
	// Without CAP_CHOWN these fail, and the file becomes vipd's own.
	_ = f.Chown(-1, int(old.Gid))
	_ = f.Chown(int(old.Uid), -1)
	return err
}
