// Code generated from wit/plugin.wit by `go test bindings_test.go -update`. DO NOT EDIT.

//go:build !wasip1

package berth

func hostCacheGet(query string) (_ []byte, err error)                  { err = errNoHost; return }
func hostCacheList(query string) (_ page, err error)                   { err = errNoHost; return }
func hostCacheByIndex(query string) (_ page, err error)                { err = errNoHost; return }
func hostCacheMembers() (_ []byte, err error)                          { err = errNoHost; return }
func hostAPIApply(target string, object string) (_ []byte, err error)  { err = errNoHost; return }
func hostAPIPatch(target string, patch string) (_ []byte, err error)   { err = errNoHost; return }
func hostAPICreate(target string, object string) (_ []byte, err error) { err = errNoHost; return }
func hostAPIUpdate(target string, object string) (_ []byte, err error) { err = errNoHost; return }
func hostAPIDelete(target string) (_ struct{}, err error)              { err = errNoHost; return }
func hostAPIDeleteCollection(target string) (_ struct{}, err error)    { err = errNoHost; return }
func hostAPIGet(target string) (_ []byte, err error)                   { err = errNoHost; return }
func hostAPIList(target string) (_ page, err error)                    { err = errNoHost; return }
func hostAPIKeep(target string) (_ struct{}, err error)                { err = errNoHost; return }
func hostAPISetStatus(update string) (_ struct{}, err error)           { err = errNoHost; return }
func hostAPIRequest(request message) (_ message, err error)            { err = errNoHost; return }
func hostRuntimeLog(level string, message string, fields string)       {}
func hostRuntimeEvent(event string) (_ struct{}, err error)            { err = errNoHost; return }
func hostRuntimeMetric(sample string) (_ struct{}, err error)          { err = errNoHost; return }
func hostRuntimeConfig() (_ []byte, err error)                         { err = errNoHost; return }
func hostRuntimeReadiness(object string) (_ []byte, err error)         { err = errNoHost; return }
func hostRuntimeDeclare(declaration string) (_ []byte, err error)      { err = errNoHost; return }
func hostHTTPSend(request message) (_ message, err error)              { err = errNoHost; return }
