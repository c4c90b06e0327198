package berth

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"unsafe"
)

// This file is wit/plugin.wit in the component model's canonical ABI. A result comes back as words
// in memory: the first says whether it is an error, and a string or a list is an address and a length.

type words = [6]uint32

var (
	// calling guards reply and the arena: copying a reply can switch goroutines.
	calling sync.Mutex
	reply   words

	// The host reads an export's result after the function has returned.
	returned     words
	returnedText string
)

func init() { slog.SetDefault(slog.New(logHandler{send: hostLog})) }

//go:wasmexport berth:plugin/plugin@1.1.0#describe
func exportDescribe(config string) *words {
	descriptor, err := describe(received(config))
	if err != nil {
		return give(1, 1, err.Error())
	}
	return give(0, 1, descriptor)
}

//go:wasmexport berth:plugin/reconciler@1.1.0#reconcile
func exportReconcile(request string) *words {
	return give(0, 0, reconcile(received(request)))
}

func received(argument string) string {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	return strings.Clone(argument)
}

// give returns a string at word number at, after the tag of a result if that leaves room for one.
func give(tag, at uint32, text string) *words {
	returnedText = valid(text)
	returned[0] = tag
	returned[at] = uint32(uintptr(unsafe.Pointer(unsafe.StringData(returnedText))))
	returned[at+1] = uint32(len(returnedText))
	return &returned
}

// valid mends a string, since the host ends a call that passes it anything but UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// call runs an import that gives a result, and copies out its value with read.
func call[T any](send func(), read func() T) (value T, err error) {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	reply = words{}
	send()
	if reply[0] != 0 {
		refusal := &Error{Code: int(reply[1]), Reason: stringAt(2), Message: stringAt(4)}
		importErrorDetails(&reply)
		noteCauses(refusal, bytesAt(0))
		return value, refusal
	}
	return read(), nil
}

func stringAt(word int) string { return string(view[byte](reply[word], reply[word+1])) }
func bytesAt(word int) []byte  { return bytes.Clone(view[byte](reply[word], reply[word+1])) }

func readNothing() struct{} { return struct{}{} }
func readObject() []byte    { return bytesAt(1) }

func readOptional() []byte {
	if reply[1] == 0 {
		return nil
	}
	return bytesAt(2)
}

func readPage() (p page) {
	for _, item := range view[[2]uint32](reply[1], reply[2]) {
		p.items = append(p.items, bytes.Clone(view[byte](item[0], item[1])))
	}
	if reply[3] != 0 {
		p.next = stringAt(4)
	}
	return p
}

func hostCacheGet(query string) ([]byte, error) {
	return call(func() { importCacheGet(query, &reply) }, readOptional)
}

func hostCacheList(query string) (page, error) {
	return call(func() { importCacheList(query, &reply) }, readPage)
}

func hostCacheByIndex(query string) (page, error) {
	return call(func() { importCacheByIndex(query, &reply) }, readPage)
}

func hostApply(target, object string) ([]byte, error) {
	return call(func() { importApply(target, valid(object), &reply) }, readObject)
}

func hostPatch(target, patch string) ([]byte, error) {
	return call(func() { importPatch(target, valid(patch), &reply) }, readObject)
}

func hostCreate(target, object string) ([]byte, error) {
	return call(func() { importCreate(target, valid(object), &reply) }, readObject)
}

func hostDelete(target string) error {
	_, err := call(func() { importDelete(target, &reply) }, readNothing)
	return err
}

func hostKeep(target string) error {
	_, err := call(func() { importKeep(target, &reply) }, readNothing)
	return err
}

func hostLiveGet(target string) ([]byte, error) {
	return call(func() { importLiveGet(target, &reply) }, readOptional)
}

func hostLiveList(target string) (page, error) {
	return call(func() { importLiveList(target, &reply) }, readPage)
}

func hostEvent(event string) error {
	_, err := call(func() { importEvent(event, &reply) }, readNothing)
	return err
}

func hostConfig() string {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	importConfig(&reply)
	return stringAt(0)
}

func hostLog(level, message, fields string) { importLog(level, valid(message), valid(fields)) }

//go:wasmimport berth:plugin/cache@1.1.0 get
func importCacheGet(query string, reply *words)

//go:wasmimport berth:plugin/cache@1.1.0 list
func importCacheList(query string, reply *words)

//go:wasmimport berth:plugin/cache@1.1.0 by-index
func importCacheByIndex(query string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 apply
func importApply(target, object string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 patch
func importPatch(target, patch string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 create
func importCreate(target, object string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 delete
func importDelete(target string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 get
func importLiveGet(target string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 list
func importLiveList(target string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 keep
func importKeep(target string, reply *words)

//go:wasmimport berth:plugin/api@1.1.0 error-details
func importErrorDetails(reply *words)

//go:wasmimport berth:plugin/runtime@1.1.0 event
func importEvent(event string, reply *words)

//go:wasmimport berth:plugin/runtime@1.1.0 config
func importConfig(reply *words)

//go:wasmimport berth:plugin/runtime@1.1.0 log
func importLog(level, message, fields string)
