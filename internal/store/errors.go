package store

import (
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An rpcError is a gRPC status, as etcd's client needs one, that prints as its message alone.
type rpcError struct {
	code    codes.Code
	message string
}

func (e rpcError) Error() string              { return e.message }
func (e rpcError) GRPCStatus() *status.Status { return status.New(e.code, e.message) }

// A reworded error prints as other words than its cause's.
type reworded struct {
	words string
	cause error
}

func (e reworded) Error() string { return e.words }
func (e reworded) Unwrap() error { return e.cause }

// plainly turns gRPC's own errors into an rpcError, and leaves others as they are.
func plainly(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return rpcError{s.Code(), withoutRPCPrefix(s.Message())}
	}
	return err
}

var rpcPrefix = regexp.MustCompile(`rpc error: code = \w+ desc = `)

// withoutRPCPrefix is for the errors that etcd, or a proxy, has printed into a message.
func withoutRPCPrefix(message string) string { return rpcPrefix.ReplaceAllString(message, "") }
