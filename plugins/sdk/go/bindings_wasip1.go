// Code generated from wit/plugin.wit by `go test bindings_test.go -update`. DO NOT EDIT.

package berth

import "unsafe"

func hostCacheGet(query string) (_ []byte, err error) {
	return outcome[abiOption, []byte](func(reply unsafe.Pointer) { importCacheGet(valid(query), reply) })
}

//go:wasmimport berth:plugin/cache@1.4.0 get
func importCacheGet(query string, reply unsafe.Pointer)

func hostCacheList(query string) (_ page, err error) {
	return outcome[abiPage, page](func(reply unsafe.Pointer) { importCacheList(valid(query), reply) })
}

//go:wasmimport berth:plugin/cache@1.4.0 list
func importCacheList(query string, reply unsafe.Pointer)

func hostCacheByIndex(query string) (_ page, err error) {
	return outcome[abiPage, page](func(reply unsafe.Pointer) { importCacheByIndex(valid(query), reply) })
}

//go:wasmimport berth:plugin/cache@1.4.0 by-index
func importCacheByIndex(query string, reply unsafe.Pointer)

func hostCacheMembers() (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importCacheMembers(reply) })
}

//go:wasmimport berth:plugin/cache@1.4.0 members
func importCacheMembers(reply unsafe.Pointer)

func hostAPIApply(target string, object string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importAPIApply(valid(target), valid(object), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 apply
func importAPIApply(target string, object string, reply unsafe.Pointer)

func hostAPIPatch(target string, patch string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importAPIPatch(valid(target), valid(patch), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 patch
func importAPIPatch(target string, patch string, reply unsafe.Pointer)

func hostAPICreate(target string, object string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importAPICreate(valid(target), valid(object), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 create
func importAPICreate(target string, object string, reply unsafe.Pointer)

func hostAPIUpdate(target string, object string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importAPIUpdate(valid(target), valid(object), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 update
func importAPIUpdate(target string, object string, reply unsafe.Pointer)

func hostAPIDelete(target string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importAPIDelete(valid(target), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 delete
func importAPIDelete(target string, reply unsafe.Pointer)

func hostAPIDeleteCollection(target string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importAPIDeleteCollection(valid(target), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 delete-collection
func importAPIDeleteCollection(target string, reply unsafe.Pointer)

func hostAPIGet(target string) (_ []byte, err error) {
	return outcome[abiOption, []byte](func(reply unsafe.Pointer) { importAPIGet(valid(target), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 get
func importAPIGet(target string, reply unsafe.Pointer)

func hostAPIList(target string) (_ page, err error) {
	return outcome[abiPage, page](func(reply unsafe.Pointer) { importAPIList(valid(target), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 list
func importAPIList(target string, reply unsafe.Pointer)

func hostAPIKeep(target string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importAPIKeep(valid(target), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 keep
func importAPIKeep(target string, reply unsafe.Pointer)

func hostAPISetStatus(update string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importAPISetStatus(valid(update), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 set-status
func importAPISetStatus(update string, reply unsafe.Pointer)

func hostAPIRequest(request message) (_ message, err error) {
	return outcome[abiMessage, message](func(reply unsafe.Pointer) { importAPIRequest(valid(request.head), unchecked(request.body), reply) })
}

//go:wasmimport berth:plugin/api@1.4.0 request
func importAPIRequest(head, body string, reply unsafe.Pointer)

func hostRuntimeLog(level string, message string, fields string) {
	importRuntimeLog(valid(level), valid(message), valid(fields))
}

//go:wasmimport berth:plugin/runtime@1.4.0 log
func importRuntimeLog(level string, message string, fields string)

func hostRuntimeEvent(event string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importRuntimeEvent(valid(event), reply) })
}

//go:wasmimport berth:plugin/runtime@1.4.0 event
func importRuntimeEvent(event string, reply unsafe.Pointer)

func hostRuntimeMetric(sample string) (_ struct{}, err error) {
	return outcome[abiUnit, struct{}](func(reply unsafe.Pointer) { importRuntimeMetric(valid(sample), reply) })
}

//go:wasmimport berth:plugin/runtime@1.4.0 metric
func importRuntimeMetric(sample string, reply unsafe.Pointer)

func hostRuntimeConfig() (_ []byte, err error) {
	return plain[abiText, []byte](func(reply unsafe.Pointer) { importRuntimeConfig(reply) })
}

//go:wasmimport berth:plugin/runtime@1.4.0 config
func importRuntimeConfig(reply unsafe.Pointer)

func hostRuntimeReadiness(object string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importRuntimeReadiness(valid(object), reply) })
}

//go:wasmimport berth:plugin/runtime@1.4.0 readiness
func importRuntimeReadiness(object string, reply unsafe.Pointer)

func hostRuntimeDeclare(declaration string) (_ []byte, err error) {
	return outcome[abiText, []byte](func(reply unsafe.Pointer) { importRuntimeDeclare(valid(declaration), reply) })
}

//go:wasmimport berth:plugin/runtime@1.4.0 declare
func importRuntimeDeclare(declaration string, reply unsafe.Pointer)

func hostHTTPSend(request message) (_ message, err error) {
	return outcome[abiMessage, message](func(reply unsafe.Pointer) { importHTTPSend(valid(request.head), unchecked(request.body), reply) })
}

//go:wasmimport berth:plugin/http@1.4.0 send
func importHTTPSend(head, body string, reply unsafe.Pointer)
