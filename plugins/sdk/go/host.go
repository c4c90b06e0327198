package berth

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
