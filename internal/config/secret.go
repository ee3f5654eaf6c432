package config

import (
	"bytes"
	"fmt"
)

// maxSecret bounds a secret file, so that a path such as /dev/zero is refused.
const maxSecret = 1 << 20

// ReadSecret returns a password or secret file's content, without the byte
// order mark and final line ending that an editor may have added.
func ReadSecret(path string) ([]byte, error) {
	data, err := ReadUpTo(path, maxSecret+1)
	if err != nil {
		return nil, err
	}
	if len(data) > maxSecret {
		return nil, fmt.Errorf("%s is larger than 1 MiB, the limit for a secret", path)
	}
	return bytes.TrimRight(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")), "\r\n"), nil
}
