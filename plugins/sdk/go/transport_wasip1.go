//go:build !berth_nohttp

package berth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

var errNoSockets = errors.New("a plugin has no sockets; for HTTP, use http.DefaultTransport, which reaches the hosts in allow.http")

// The default transport keeps its type, since libraries assert that.
func init() {
	dial := func(context.Context, string, string) (net.Conn, error) { return nil, errNoSockets }
	net.DefaultResolver.PreferGo, net.DefaultResolver.Dial = true, dial
	if transport, ok := http.DefaultTransport.(*http.Transport); ok {
		transport.DialContext = dial
		// Otherwise HTTP/2 would claim the scheme https.
		transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
		transport.RegisterProtocol("http", hostTransport{})
		transport.RegisterProtocol("https", hostTransport{})
	}
}

// hostTransport has the host send a request, and follow its redirects. No goroutine runs meanwhile.
type hostTransport struct{}

func (hostTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	err := r.Context().Err()
	if r.Body != nil {
		defer r.Body.Close()
		if err == nil {
			body, err = io.ReadAll(r.Body)
		}
	}
	if err != nil {
		return nil, err
	}
	// The client has turned any user and password into a header.
	target := *r.URL
	target.User, target.Fragment = nil, ""
	head := map[string]any{"method": cmp.Or(r.Method, http.MethodGet), "url": target.String(), "headers": pairs(r.Header)}
	deadline, bounded := r.Context().Deadline()
	if bounded {
		head["timeoutMs"] = max(milliseconds(time.Until(deadline)), 1)
	}
	answer, err := hostHTTPSend(message{encode(head), body})
	if bounded && err != nil && !time.Now().Before(deadline) {
		return nil, context.DeadlineExceeded
	}
	if err != nil {
		return nil, err
	}
	given, err := decode[responseHead]([]byte(answer.head))
	if err != nil {
		return nil, err
	}
	length := int64(len(answer.body))
	if r.Method == http.MethodHead {
		length = -1
	}
	return &http.Response{
		Status: fmt.Sprint(given.Status, " ", http.StatusText(given.Status)), StatusCode: given.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header(given.Headers),
		Body: io.NopCloser(bytes.NewReader(answer.body)), ContentLength: length, Request: r,
	}, nil
}
