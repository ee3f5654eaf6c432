package health

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/vipd-project/vipd/internal/config"
)

// How much of a response is read.
const (
	maxHeader = 64 << 10
	maxBody   = 256 << 10
)

// httpProbe sends one GET on a new connection. It uses no http.Transport,
// which brings proxies, pooled connections that hide a dead listener, and
// dials that outlive their request.
func httpProbe(check *config.Check, target string, roots *rootCache) probe {
	return func(ctx context.Context) error {
		return get(ctx, check, target, roots, func(conn net.Conn) error { return judgeResponse(check, conn) })
	}
}

// get sends the check's request, and lets read have the connection.
func get(ctx context.Context, check *config.Check, target string, roots *rootCache, read func(net.Conn) error) error {
	request := newRequest(check, target)
	return converse(ctx, "tcp", target, func(conn net.Conn) error {
		if check.URL.Scheme == "https" {
			settings, err := roots.settings(check, request.Host)
			if err != nil {
				return err
			}
			conn = tls.Client(conn, settings)
		}
		if err := request.Write(conn); err != nil {
			return err
		}
		return read(conn)
	})
}

// settings returns how a check is to judge the certificate of host.
func (c *rootCache) settings(check *config.Check, host string) (*tls.Config, error) {
	pool, err := c.load(check.CAFile)
	return &tls.Config{ServerName: hostOnly(host), RootCAs: pool, InsecureSkipVerify: check.Insecure}, err // the operator's choice
}

func newRequest(check *config.Check, target string) *http.Request {
	host := check.URL.Host
	if check.URL.Hostname() == "" {
		host = target
	}
	return &http.Request{
		Method: http.MethodGet,
		URL:    check.URL,
		Host:   cmp.Or(check.Host, host),
		Header: http.Header{"User-Agent": {"vipd"}, "Accept": {"*/*"}},
		Close:  true,
	}
}

func hostOnly(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		return host
	}
	return strings.Trim(hostPort, "[]")
}

// readResponse returns a status of 0 if there was none, and else as much of the body as it got.
// If there is a sum, the body goes through that to its end, however long.
func readResponse(conn io.Reader, sum hash.Hash) (status int, body []byte, err error) {
	limited := &io.LimitedReader{R: conn, N: maxHeader}
	response, err := finalResponse(bufio.NewReader(limited)) //nolint:bodyclose // see below
	if err != nil && limited.N == 0 {
		return 0, nil, fmt.Errorf("the response's header is longer than %d KiB", maxHeader>>10)
	} else if err != nil {
		return 0, nil, err
	}
	// The body is read even when nothing looks at it: some servers log an
	// error when a client hangs up early. It is not closed, as that would read
	// it to the end; closing the connection frees it.
	limited.N = 8 * maxBody // room for the framing of small chunks
	body, err = io.ReadAll(io.LimitReader(response.Body, maxBody))
	if sum != nil && err == nil {
		limited.N = math.MaxInt64 // the check's timeout ends it
		_, err = io.Copy(sum, io.MultiReader(bytes.NewReader(body), response.Body))
	}
	return response.StatusCode, body, err
}

func judgeResponse(check *config.Check, conn io.Reader) error {
	var sum hash.Hash
	if check.BodyMD5 != "" {
		sum = md5.New()
	}
	switch code, body, err := readResponse(conn, sum); {
	case code == 0:
		return err
	case len(check.Status) == 0 && code/100 != 2, len(check.Status) > 0 && !slices.Contains(check.Status, code):
		return answerError(fmt.Sprintf("status %d", code))
	case sum != nil && err != nil:
		return err
	case sum != nil && hex.EncodeToString(sum.Sum(nil)) != check.BodyMD5:
		return fmt.Errorf("the body's MD5 is %x, not %s", sum.Sum(nil), check.BodyMD5)
	case check.Body == nil || check.Body.Match(body):
		return nil
	case err != nil:
		return err
	case len(body) == maxBody:
		return fmt.Errorf("the body's first %d KiB do not match %q", maxBody>>10, check.Body)
	}
	return fmt.Errorf("the body does not match %q", check.Body)
}

// finalResponse skips interim responses such as 103 Early Hints.
func finalResponse(r *bufio.Reader) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(r, nil)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
	}
}
