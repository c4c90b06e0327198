package berth

import (
	"log/slog"
	"strings"
	"structs"
	"unsafe"

	"berth.dev/berth/internal/bridge"
)

// The host reads an export's result after the function has returned.
var (
	descriptorOrError struct {
		_       structs.HostLayout
		isError uint8
		text    abiText
	}
	returned abiMessage
	// lent keeps alive what they point to.
	lent [2]string
)

func init() { slog.SetDefault(slog.New(logHandler{send: hostRuntimeLog})) }

// own answers for the plugin that [Register] has named.
type own struct{ config string }

func (o own) Describe() (string, error)                       { return describe(o.config) }
func (own) Reconcile(request string) string                   { return reconcile(request) }
func (own) MapEvents(request string, objects [][]byte) string { return mapEvents(request, objects) }
func (own) Admit(request string) string                       { return admit(request) }
func (own) Convert(request string) string                     { return convert(request) }

func guest(config string) bridge.Exports {
	if bridge.Guest != nil {
		return bridge.Guest
	}
	return own{config}
}

//go:wasmexport berth:plugin/plugin@1.4.0#describe
func exportDescribe(config string) unsafe.Pointer {
	receive(func() { config = strings.Clone(config) })
	descriptor, err := guest(config).Describe()
	descriptorOrError.isError = 0
	if err != nil {
		descriptorOrError.isError, descriptor = 1, bridge.Explain(err)
	}
	descriptorOrError.text = lend(0, valid(descriptor))
	return leave(unsafe.Pointer(&descriptorOrError))
}

//go:wasmexport berth:plugin/reconciler@1.4.0#reconcile
func exportReconcile(request string) unsafe.Pointer {
	receive(func() { request = strings.Clone(request) })
	return leaveWith(guest("").Reconcile(request))
}

//go:wasmexport berth:plugin/mapper@1.4.0#map-events
func exportMapEvents(request string, address, length uint32) unsafe.Pointer {
	var objects [][]byte
	receive(func() {
		request, objects = strings.Clone(request), abiPage{items: abiText{address: address, length: length}}.lift().items
	})
	return leaveWith(guest("").MapEvents(request, objects))
}

//go:wasmexport berth:plugin/handler@1.4.0#handle
func exportHandle(head, body string) unsafe.Pointer {
	receive(func() { head, body = strings.Clone(head), strings.Clone(body) })
	response := handle(head, body)
	returned.head, returned.body = lend(0, valid(response.head)), lend(1, unchecked(response.body))
	return leave(unsafe.Pointer(&returned))
}

//go:wasmexport berth:plugin/admission@1.4.0#admit
func exportAdmit(request string) unsafe.Pointer {
	receive(func() { request = strings.Clone(request) })
	return leaveWith(guest("").Admit(request))
}

//go:wasmexport berth:plugin/conversion@1.4.0#convert
func exportConvert(request string) unsafe.Pointer {
	receive(func() { request = strings.Clone(request) })
	return leaveWith(guest("").Convert(request))
}

// hasLeft says that an export has returned, and has left calling locked.
var hasLeft bool

// receive has an export copy its arguments out of the arena.
func receive(copyOut func()) {
	if !hasLeft {
		calling.Lock()
	}
	defer calling.Unlock()
	defer release()
	copyOut()
}

// leave locks the arena until the next export has its arguments. A goroutine that is left over may
// run before that export does, and its calls would overwrite them.
func leave(result unsafe.Pointer) unsafe.Pointer {
	calling.Lock()
	hasLeft = true
	return result
}

func leaveWith(answer string) unsafe.Pointer {
	returned.head = lend(0, valid(answer))
	return leave(unsafe.Pointer(&returned.head))
}

func lend(place int, text string) abiText {
	lent[place] = text
	return abiText{address: uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), length: uint32(len(text))}
}
