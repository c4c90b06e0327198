//go:build berth_nohttp

package berth

// `berth build` sets this tag for a plugin that does not import net/http, which would more than
// double its size.

// A Handler is an http.Handler, which such a plugin does not have.
type Handler interface{}

func handle(string, string) message { return message{head: `{"status":500}`} }
