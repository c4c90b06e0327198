package berth

import "context"

// A User is who has called the handler or made an [Admission], as the API server knows them.
type User struct {
	Name, UID string
	Groups    []string
	// Extra is what else the authenticator has said. Only a webhook gets it.
	Extra map[string][]string
}

// served is the head of a request to the handler.
type served struct {
	Method, Prefix, Path, Query string
	Headers                     [][2]string
	User                        *User
	Stale                       bool
}

type servedKey struct{}

// Caller gives the user from the context of a handler's request. It is nil if the settings make
// the handler public.
func Caller(ctx context.Context) *User {
	request, _ := ctx.Value(servedKey{}).(served)
	return request.User
}

// Stale says, from the context of a handler's request, whether the caches are stale. Only
// handler.serveStale lets such a request through.
func Stale(ctx context.Context) bool {
	request, _ := ctx.Value(servedKey{}).(served)
	return request.Stale
}
