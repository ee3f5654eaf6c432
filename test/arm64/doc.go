// Package arm64 tests the arm64 build on an arm64 kernel. It needs the build
// tag system: see `make test-arm64`.
package arm64
