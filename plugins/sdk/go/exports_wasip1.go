package berth

import (
	"log/slog"
	"strings"
	"structs"
	"unsafe"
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

//go:wasmexport berth:plugin/plugin@1.3.0#describe
func exportDescribe(config string) unsafe.Pointer {
	receive(&config)
	descriptor, err := describe(config)
	descriptorOrError.isError = 0
	if err != nil {
		descriptorOrError.isError, descriptor = 1, explain(err)
	}
	descriptorOrError.text = lend(0, valid(descriptor))
	return unsafe.Pointer(&descriptorOrError)
}

//go:wasmexport berth:plugin/reconciler@1.3.0#reconcile
func exportReconcile(request string) unsafe.Pointer {
	receive(&request)
	returned.head = lend(0, valid(reconcile(request)))
	return unsafe.Pointer(&returned.head)
}

//go:wasmexport berth:plugin/handler@1.3.0#handle
func exportHandle(head, body string) unsafe.Pointer {
	receive(&head, &body)
	response := handle(head, body)
	returned.head, returned.body = lend(0, valid(response.head)), lend(1, unchecked(response.body))
	return unsafe.Pointer(&returned)
}

//go:wasmexport berth:plugin/admission@1.3.0#admit
func exportAdmit(request string) unsafe.Pointer {
	receive(&request)
	returned.head = lend(0, valid(admit(request)))
	return unsafe.Pointer(&returned.head)
}

//go:wasmexport berth:plugin/conversion@1.3.0#convert
func exportConvert(request string) unsafe.Pointer {
	receive(&request)
	returned.head = lend(0, valid(convert(request)))
	return unsafe.Pointer(&returned.head)
}

// receive copies an export's arguments out of the arena.
func receive(arguments ...*string) {
	calling.Lock()
	defer calling.Unlock()
	defer release()
	for _, argument := range arguments {
		*argument = strings.Clone(*argument)
	}
}

func lend(place int, text string) abiText {
	lent[place] = text
	return abiText{address: uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), length: uint32(len(text))}
}
