package ctrlplugin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"berth.dev/berth"
	"berth.dev/berth/internal/bridge"
)

const noClusterInSetup = "Setup also runs where there is no cluster, as in `berth rbac`, so decide by the plugin's env, or do this in a runnable"

// restConfig leads to the host. It has no rate limit, as the plugin's settings have that.
func (in *instance) restConfig() *rest.Config {
	return &rest.Config{
		Host:          "https://api-server.invalid",
		Transport:     transport{&in.faults},
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
		UserAgent:     cmp.Or(in.FieldManager, "manager"),
		QPS:           -1,
	}
}

// A transport has the host send each request. No goroutine runs meanwhile.
type transport struct{ faults *faults }

type requestHead struct {
	Method      string            `json:"method"`
	Path        string            `json:"path"`
	Query       map[string]string `json:"query"`
	ContentType string            `json:"contentType,omitempty"`
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	yield()
	var body []byte
	err := request.Context().Err()
	if request.Body != nil {
		defer request.Body.Close()
		if err == nil {
			body, err = io.ReadAll(request.Body)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case t.faults.isLoading():
		return nil, t.faults.refuse("Setup sends %s %s to the API server; %s", request.Method, request.URL.Path, noClusterInSetup)
	case request.Header.Get("Impersonate-User") != "":
		return nil, t.faults.refuse("a plugin cannot impersonate; its identity is the setting serviceAccount")
	}

	head := requestHead{request.Method, request.URL.Path, map[string]string{}, request.Header.Get("Content-Type")}
	for name, values := range request.URL.Query() {
		head.Query[name] = values[0]
	}
	// The API server takes it from the user agent, which on the way becomes Berth's.
	if request.Method != http.MethodGet && request.Method != http.MethodDelete && head.Query["fieldManager"] == "" {
		head.Query["fieldManager"], _, _ = strings.Cut(request.UserAgent(), "/")
	}
	answer, body, err := bridge.Host.Request(encode(head), body)
	code := quick.Get([]byte(answer), "status").ToInt()
	if err != nil {
		status := statusOf(err)
		code, body = int(status.Code), []byte(encode(status))
	}
	if mayPass(code) {
		t.faults.noteOutage(cmp.Or(err, fmt.Errorf("the API server answers %s %s with %d", head.Method, head.Path, code)))
	}
	if berth.Reason(err) == "Unreachable" {
		return nil, errors.New(err.Error())
	}
	return &http.Response{
		Status: fmt.Sprint(code, " ", http.StatusText(code)), StatusCode: code,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, nil
}

func mayPass(code int) bool { return code >= 500 || code == http.StatusTooManyRequests }

// statusOf gives a refusal by the host as an API server would have put it.
func statusOf(err error) metav1.Status {
	refusal := &berth.Error{Code: http.StatusInternalServerError}
	errors.As(err, &refusal)
	reason := map[int]metav1.StatusReason{
		http.StatusBadRequest:            metav1.StatusReasonBadRequest,
		http.StatusForbidden:             metav1.StatusReasonForbidden,
		http.StatusNotFound:              metav1.StatusReasonNotFound,
		http.StatusConflict:              metav1.StatusReasonConflict,
		http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
		http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
	}[refusal.Code]
	return metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(refusal.Code), Reason: reason, Message: err.Error(),
	}
}
