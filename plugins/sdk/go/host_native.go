//go:build !wasip1

package berth

// A plugin also compiles for the developer's own machine, so that its pure functions can have
// ordinary tests. There is no host there.

var errNoHost = &Error{Code: 501, Reason: "NotImplemented", Message: "this call works only inside Berth; try it with `berth test`"}

func hostCacheGet(string) ([]byte, error)       { return nil, errNoHost }
func hostCacheList(string) (page, error)        { return page{}, errNoHost }
func hostCacheByIndex(string) (page, error)     { return page{}, errNoHost }
func hostApply(string, string) ([]byte, error)  { return nil, errNoHost }
func hostPatch(string, string) ([]byte, error)  { return nil, errNoHost }
func hostCreate(string, string) ([]byte, error) { return nil, errNoHost }
func hostDelete(string) error                   { return errNoHost }
func hostKeep(string) error                     { return errNoHost }
func hostLiveGet(string) ([]byte, error)        { return nil, errNoHost }
func hostLiveList(string) (page, error)         { return page{}, errNoHost }
func hostEvent(string) error                    { return errNoHost }
func hostConfig() string                        { return "{}" }
