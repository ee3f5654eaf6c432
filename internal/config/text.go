package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"
)

// MaxSize bounds the files of one configuration, taken together.
const MaxSize = 16 << 20

// ErrTooLarge reports input past MaxSize.
var ErrTooLarge = errors.New("the configuration is larger than 16 MiB, the limit")

// ReadFile returns a file's content, or ErrTooLarge if it has more than room
// bytes. Its errors leave the path for the caller to name.
func ReadFile(path string, room int) ([]byte, error) {
	data, err := ReadUpTo(path, room+1)
	if len(data) > room {
		return nil, ErrTooLarge
	}
	return data, withoutPath(err)
}

// ReadUpTo returns at most limit bytes from the start of a file.
func ReadUpTo(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, int64(limit)))
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// PlainText undoes what editors do to a text file: UTF-16, byte order marks,
// the line endings of other systems and DOS's end-of-file mark.
func PlainText(data []byte) string {
	text := string(data)
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		text = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		text = fromUTF16(data, binary.BigEndian)
	}
	text = strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\x1a\x00")
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
