// Package bridge lets ctrlplugin answer a module's exports, and call its imports, in the terms of
// docs/protocol.md.
package bridge

import (
	"errors"
	"fmt"
	"syscall"
)

// Guest, once it is set, answers in place of a registered plugin.
var Guest Exports

// Exports take and give JSON.
type Exports interface {
	Describe() (string, error)
	Reconcile(request string) string
	MapEvents(request string, objects [][]byte) string
	Admit(request string) string
	Convert(request string) string
}

// Host is filled in by the package berth. An error is a *berth.Error.
var Host struct {
	CacheGet                func(query string) ([]byte, error)
	CacheList, CacheByIndex func(query string) (items [][]byte, next string, err error)
	Request                 func(head string, body []byte) (string, []byte, error)
	Metric                  func(sample string) error
}

// Explain gives an error's message, and says so if the sandbox is its cause.
func Explain(err error) string {
	// By their names, since importing those packages would make every module larger.
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		switch name := fmt.Sprintf("%T", cause); {
		case name == "*fs.PathError" && errors.As(cause, new(syscall.Errno)), name == "*exec.Error":
			return err.Error() + " (a plugin has no files, and starts no programs)"
		case name == "*net.OpError", name == "*net.DNSError":
			return err.Error() + " (a plugin has no sockets; for HTTP, use http.DefaultTransport)"
		}
	}
	return err.Error()
}
