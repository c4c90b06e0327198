package berth

import (
	"bytes"
	"strings"
	"structs"
	"sync"
	"unicode/utf8"
	"unsafe"
)

// These are the types of wit/plugin.wit as the component model lays them out in memory. Each has a
// method that copies it out of the arena.
type (
	abiUnit struct{}
	// abiText is a string, or a list of anything.
	abiText struct {
		_               structs.HostLayout
		address, length uint32
	}
	abiOption struct {
		_      structs.HostLayout
		isSome uint8
		text   abiText
	}
	abiPage struct {
		_     structs.HostLayout
		items abiText
		next  abiOption
	}
	abiMessage struct {
		_          structs.HostLayout
		head, body abiText
	}
	abiError struct {
		_               structs.HostLayout
		code            uint16
		reason, message abiText
	}
	// abiResult is one of two of these, for its value and for its error, in the same place.
	abiResult[T any] struct {
		_       structs.HostLayout
		isError uint8
		payload T
	}
)

func (abiUnit) lift() struct{} { return struct{}{} }
func (t abiText) lift() []byte { return bytes.Clone(view[byte](t.address, t.length)) }

func (o abiOption) lift() []byte {
	if o.isSome == 0 {
		return nil
	}
	return o.text.lift()
}

func (p abiPage) lift() (lifted page) {
	for _, item := range view[abiText](p.items.address, p.items.length) {
		lifted.items = append(lifted.items, item.lift())
	}
	lifted.next = string(p.next.lift())
	return lifted
}

func (m abiMessage) lift() message { return message{string(m.head.lift()), m.body.lift()} }

func (e abiError) lift() *Error {
	return &Error{Code: int(e.code), Reason: string(e.reason.lift()), Message: string(e.message.lift())}
}

var (
	// calling guards reply and the arena: copying a reply can switch goroutines.
	calling sync.Mutex
	// reply has room for any result.
	reply struct {
		_ abiResult[abiPage]
		_ abiResult[abiError]
	}
)

// plain runs an import that cannot fail.
func plain[A interface{ lift() T }, T any](call func(reply unsafe.Pointer)) (T, error) {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	call(unsafe.Pointer(&reply))
	return (*(*A)(unsafe.Pointer(&reply))).lift(), nil
}

// outcome runs an import that gives a result.
func outcome[A interface{ lift() T }, T any](call func(reply unsafe.Pointer)) (value T, err error) {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	at := unsafe.Pointer(&reply)
	call(at)
	if success := (*abiResult[A])(at); success.isError == 0 {
		return success.payload.lift(), nil
	}
	refusal := (*abiResult[abiError])(at).payload.lift()
	importErrorDetails(at)
	noteCauses(refusal, (*abiText)(at).lift())
	return value, refusal
}

//go:wasmimport berth:plugin/api@1.4.0 error-details
func importErrorDetails(reply unsafe.Pointer)

// valid mends a string, since the host ends a call that passes it anything but UTF-8.
func valid(text string) string {
	// This check is several times as fast as the one in ToValidUTF8.
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// unchecked passes a list of bytes, which has the form of a string.
func unchecked(list []byte) string { return unsafe.String(unsafe.SliceData(list), len(list)) }
