package ctrlplugin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
)

// A webhookServer holds the handlers that the builder registers. The host does the serving.
type webhookServer struct {
	mux   *http.ServeMux
	paths []string
}

func newWebhookServer() *webhookServer { return &webhookServer{mux: http.NewServeMux()} }

func (s *webhookServer) Register(path string, handler http.Handler) {
	s.mux.Handle(path, handler)
	s.paths = append(s.paths, path)
}

func (s *webhookServer) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (s *webhookServer) NeedLeaderElection() bool        { return false }
func (s *webhookServer) StartedChecker() healthz.Checker { return healthz.Ping }
func (s *webhookServer) WebhookMux() *http.ServeMux      { return s.mux }

// post sends a review to a handler, as an API server would.
func (s *webhookServer) post(ctx context.Context, path string, review, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(encode(review)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response := response{header: http.Header{}, code: http.StatusOK}
	if s.mux.ServeHTTP(&response, request); response.code != http.StatusOK {
		return fmt.Errorf("the handler of %s answers with the status %d", path, response.code)
	}
	return json.Unmarshal(response.Bytes(), answer)
}

type response struct {
	bytes.Buffer
	header http.Header
	code   int
}

func (r *response) Header() http.Header  { return r.header }
func (r *response) WriteHeader(code int) { r.code = code }
