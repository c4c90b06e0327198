// Package berth is for writing Berth plugins: Kubernetes reconcilers that run as WebAssembly.
//
// A plugin is a main package whose init function calls [Register]. Its main function is empty,
// and never runs. `berth build` makes the module.
//
// Log through log/slog, call out through net/http's default client, and take the time, random bytes
// and the settings' env from the standard library. A panic fails the key with the panic's message,
// and its trace goes to the log. Unless the plugin is Single, Berth may give later calls to the same
// instance or to another, so keep nothing in package variables that matters.
package berth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// A Plugin is all that a module does and needs.
type Plugin struct {
	// Version and Description are shown by `berth inspect`.
	Version, Description string
	Controllers          []AnyController
	Webhooks             []AnyWebhook
	Conversions          []AnyConversion
	// CRDs are manifests in YAML that the module carries, such as a file that go:embed has read.
	CRDs []string
	// Handler serves HTTP under /PLUGIN/, while all watches are synced. Its requests' paths are what
	// follows that name, and a Location that begins with / gets it in front. See also [Caller].
	Handler Handler
	// Watches and Access are those that no controller declares, such as the handler's.
	Watches []Watched
	Access  []Access
	Rules   []Rule
	// Role lets the first [Kind.Cache] read of a kind that has no watch start one, and wait for its
	// list. That takes the verbs list and watch.
	Role []Rule
	// Single has one instance serve all calls but those of webhooks, in turn, so that package
	// variables last. A panic, a reload or a change of leader loses them, and every key is then
	// called again.
	Single bool
	// Templates make the controllers that are declared at run time.
	Templates []AnyTemplate
}

var (
	registered func() (Plugin, error)
	// described is the config that is being described, which need not be the one in force.
	described string
)

// Register names the function that describes the plugin. Call it from init.
//
// The function runs when Berth loads the plugin or its config changes, and at the start of every
// call. It must be quick, give the same answer for the same [Config], and read nothing from the
// cluster. If it fails at loading, the plugin is failed with its message.
func Register(describe func() (Plugin, error)) {
	registered = describe
}

// Config decodes the config and configFrom of the plugin's settings into a struct or a map.
// Fields that the settings leave out keep their values, so defaults can be set beforehand.
func Config(into any) error {
	config := described
	if config == "" {
		// A native build has none.
		text, _ := hostRuntimeConfig()
		config = cmp.Or(string(text), "{}")
	}
	if err := json.Unmarshal([]byte(config), into); err != nil {
		return fmt.Errorf("cannot decode the config: %w", err)
	}
	return nil
}

func currentPlugin() (Plugin, error) {
	if registered == nil {
		return Plugin{}, errors.New("no plugin is registered; call berth.Register from init, not from main")
	}
	plugin, err := registered()
	indexed = nil
	if err == nil && hasIndexFuncs {
		var all *descriptor
		all, err = wholeDescriptor(plugin)
		indexed = all.Watches
	}
	return plugin, err
}

func describe(config string) (string, error) {
	described = config
	defer func() { described = "" }()
	plugin, err := currentPlugin()
	if err != nil {
		return "", err
	}
	descriptor, err := wholeDescriptor(plugin)
	if err != nil {
		return "", err
	}
	return encode(descriptor), nil
}

func reconcile(request string) string {
	defer causes.Clear()
	return answer(dispatch(request))
}

func dispatch(text string) (Result, error) {
	var request request
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		return Result{}, fmt.Errorf("cannot decode the request: %w", err)
	}
	plugin, err := currentPlugin()
	if err != nil {
		return Result{}, err
	}
	controller, err := plugin.controllerFor(request)
	if err != nil {
		return Result{}, err
	}
	span, end := context.WithCancel(context.Background())
	defer end()
	return controller.run(newContext(span, request, plugin.Templates))
}

func (p Plugin) controllerFor(r request) (bound, error) {
	if r.Parameters != nil {
		return r.Parameters.controller(p.Templates, r.Controller)
	}
	for _, each := range p.Controllers {
		if controller := each.bind(); controller.name == r.Controller {
			return controller, nil
		}
	}
	return bound{}, fmt.Errorf("no controller is named %s", r.Controller)
}

// encode is for the package's own plain types.
func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func decode[T any](text []byte) (*T, error) {
	object := new(T)
	if err := json.Unmarshal(text, object); err != nil {
		return nil, fmt.Errorf("cannot decode an object as %T: %w", *object, err)
	}
	return object, nil
}
