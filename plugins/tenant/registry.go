package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"berth.dev/berth"
)

const registryTimeout = 10 * time.Second

// A registry is an outside service that keeps a record of each Tenant. Its URL is nil if there is none.
type registry struct{ *url.URL }

func configuredRegistry() (registry, error) {
	var config struct{ Registry string }
	if err := berth.Config(&config); err != nil || config.Registry == "" {
		return registry{}, err
	}
	address, err := url.Parse(config.Registry)
	if err != nil || (address.Scheme != "https" && address.Scheme != "http") || address.Host == "" {
		return registry{}, errors.New("registry must be a URL, such as https://registry.example.com")
	}
	return registry{address}, nil
}

// id tells registries apart without showing a URL, which may hold a secret.
func (r registry) id() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.String()))) }

// register gives the Tenant's status and its condition Registered. Each generation is sent once.
func (r registry) register(ctx context.Context, tenant *Tenant) (object, berth.Condition, error) {
	registered := berth.Condition{Type: "Registered", Status: berth.ConditionAbsent}
	if r.URL == nil {
		return object{"registry": nil}, registered, nil
	}
	if !r.has(tenant) {
		body, err := json.Marshal(tenant.Spec)
		if err == nil {
			err = r.send(ctx, http.MethodPut, tenant, body)
		}
		if err != nil {
			registered.Status, registered.Reason, registered.Message = berth.ConditionFalse, "RequestFailed", err.Error()
			return nil, registered, err
		}
	}
	registered.Status, registered.Reason = berth.ConditionTrue, "Accepted"
	return object{"registry": r.id()}, registered, nil
}

func (r registry) has(tenant *Tenant) bool {
	registered := tenant.condition("Registered")
	return registered.Status == "True" && registered.ObservedGeneration == tenant.Metadata.Generation &&
		tenant.Status.Registry == r.id()
}

// deregister asks even if the status shows no registration, since that may have gone unanswered.
// But the record under a name that was taken is someone else's.
func (r registry) deregister(cx *berth.Context, tenant *Tenant) error {
	if r.URL == nil || (tenant.condition("Ready").Reason == "NamespaceTaken" && tenant.condition("Registered").Status == "") {
		return nil
	}
	err := r.send(cx, http.MethodDelete, tenant, nil)
	if err == nil {
		return nil
	}
	return errors.Join(err, cx.SetConditions(berth.Condition{
		Type: "Ready", Status: berth.ConditionFalse, Reason: "NotDeregistered", Message: err.Error(),
	}))
}

func (r registry) send(ctx context.Context, method string, tenant *Tenant, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	address := r.JoinPath("tenants", tenant.Metadata.Name).String()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The client's own message has the whole URL.
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	isGone := response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone
	if response.StatusCode < 300 || (method == http.MethodDelete && isGone) {
		return nil
	}
	return fmt.Errorf("the registry answered %s", response.Status)
}
