package berth

import "berth.dev/berth/internal/bridge"

// A plugin also compiles for the developer's own machine, so that its pure functions can have
// ordinary tests. There is no host there.
var errNoHost = &Error{Code: 501, Reason: "NotImplemented", Message: "this call works only inside Berth; try it with `berth test`"}

// page is a part of a list. next is empty on the last.
type page struct {
	items [][]byte
	next  string
}

// message is an HTTP request or response, whose head is JSON.
type message struct {
	head string
	body []byte
}

// failure drops the value of a call that gives none.
func failure(_ struct{}, err error) error { return err }

func init() {
	paged := func(fetch func(string) (page, error)) func(string) ([][]byte, string, error) {
		return func(query string) ([][]byte, string, error) {
			page, err := fetch(query)
			return page.items, page.next, err
		}
	}
	host := &bridge.Host
	host.CacheGet, host.CacheList, host.CacheByIndex = hostCacheGet, paged(hostCacheList), paged(hostCacheByIndex)
	host.Metric = func(sample string) error { return failure(hostRuntimeMetric(sample)) }
	host.Request = func(head string, body []byte) (string, []byte, error) {
		answer, err := hostAPIRequest(message{head, body})
		return answer.head, answer.body, err
	}
}
