//go:build !berth_nohttp

package berth

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"berth.dev/berth/internal/bridge"
)

// A Handler is any [http.Handler], such as a ServeMux. Its response is sent once it has returned.
type Handler = http.Handler

// responseHead is also that of an outside service's response.
type responseHead struct {
	Status  int         `json:"status"`
	Headers [][2]string `json:"headers"`
}

type responseWriter struct {
	header http.Header
	sent   http.Header
	status int
	body   bytes.Buffer
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.sent == nil && status >= http.StatusOK {
		w.status, w.sent = status, w.header.Clone()
	}
}

func (w *responseWriter) Write(part []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(part)
}

func handle(head, body string) message {
	defer causes.Clear()
	w := &responseWriter{header: http.Header{}}
	if err := serve(w, head, body); err != nil {
		slog.Error("the handler failed: " + bridge.Explain(err))
		return message{head: `{"status":500}`}
	}
	w.WriteHeader(http.StatusOK)
	if _, typed := w.sent["Content-Type"]; !typed && w.body.Len() > 0 {
		w.sent.Set("Content-Type", http.DetectContentType(w.body.Bytes()))
	}
	return message{encode(responseHead{w.status, pairs(w.sent)}), w.body.Bytes()}
}

func serve(w *responseWriter, text, body string) error {
	head, err := decode[served]([]byte(text))
	plugin, pluginErr := currentPlugin()
	if err = errors.Join(err, pluginErr); err != nil {
		return err
	}
	if plugin.Handler == nil {
		return errors.New("the plugin has no Handler")
	}
	ctx := context.WithValue(context.Background(), servedKey{}, *head)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, head.Method, "/", strings.NewReader(body))
	if err != nil {
		return err
	}
	r.RequestURI = cmp.Or(head.Path, "/")
	if head.Query != "" {
		r.RequestURI += "?" + head.Query
	}
	if r.URL, err = url.ParseRequestURI(r.RequestURI); err != nil {
		http.Error(w, "the path is malformed", http.StatusBadRequest)
		return nil
	}
	r.Header = header(head.Headers)
	r.Host = r.Header.Get("Host")
	r.Header.Del("Host")
	plugin.Handler.ServeHTTP(w, r)
	if to := w.sent.Get("Location"); strings.HasPrefix(to, "/") && !strings.HasPrefix(to, "//") {
		w.sent.Set("Location", head.Prefix+to)
	}
	return nil
}

func pairs(header http.Header) [][2]string {
	all := [][2]string{}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			all = append(all, [2]string{strings.ToLower(name), value})
		}
	}
	return all
}

func header(pairs [][2]string) http.Header {
	header := http.Header{}
	for _, pair := range pairs {
		header.Add(pair[0], pair[1])
	}
	return header
}
