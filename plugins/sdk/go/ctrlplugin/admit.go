package ctrlplugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/internal/bridge"
)

type admissionRequest struct {
	Webhook, Namespace, Name   string
	UID                        types.UID
	Operation                  admissionv1.Operation
	Object, OldObject, Options runtime.RawExtension
	DryRun                     bool
	User                       struct {
		Name string
		authenticationv1.UserInfo
	}
}

type admissionAnswer struct {
	Result   string               `json:"result"`
	Message  string               `json:"message,omitempty"`
	Status   *denial              `json:"status,omitempty"`
	Causes   []metav1.StatusCause `json:"causes,omitempty"`
	Warnings []string             `json:"warnings,omitempty"`
	Object   json.RawMessage      `json:"object,omitempty"`
}

type denial struct {
	Code   uint16              `json:"code"`
	Reason metav1.StatusReason `json:"reason"`
	Group  string              `json:"group"`
	Kind   string              `json:"kind"`
	Name   string              `json:"name"`
}

var warnOfAuditAnnotations = sync.OnceFunc(func() { slog.Warn("Berth does not pass a webhook's audit annotations on") })

// Admit puts a review to the handler of its webhook.
func (in *instance) Admit(text string) string {
	answer, err := in.admit(text)
	if err != nil {
		answer = admissionAnswer{Result: "error", Message: bridge.Explain(err)}
	}
	in.metrics.publish(asWebhook)
	settle()
	return encode(answer)
}

func (in *instance) admit(text string) (answer admissionAnswer, _ error) {
	var request admissionRequest
	if err := in.begin(text, &request); err != nil {
		return answer, err
	}
	hooks, err := in.hooks()
	at := slices.IndexFunc(hooks, func(hook hook) bool { return hook.Name == request.Webhook })
	if at < 0 {
		return answer, cmp.Or(err, fmt.Errorf("no webhook is named %s", request.Webhook))
	}
	ctx, end := context.WithCancel(context.Background())
	defer end()
	var reviewed admissionv1.AdmissionReview
	if err := in.server.post(ctx, hooks[at].path, request.review(hooks[at]), &reviewed); err != nil {
		return answer, err
	}
	response := reviewed.Response
	if response == nil {
		return answer, errors.New("its review has no response")
	}
	if len(response.AuditAnnotations) > 0 {
		warnOfAuditAnnotations()
	}
	answer.Warnings = response.Warnings
	if !response.Allowed {
		status := cmp.Or(response.Result, &metav1.Status{})
		details := cmp.Or(status.Details, &metav1.StatusDetails{})
		answer.Result, answer.Message, answer.Causes = "deny", status.Message, details.Causes
		answer.Status = &denial{uint16(status.Code), status.Reason, details.Group, details.Kind, details.Name}
		return answer, nil
	}
	if answer.Result = "allow"; len(response.Patch) == 0 {
		return answer, nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err == nil {
		answer.Object, err = patch.Apply(request.Object.Raw)
	}
	return answer, err
}

func (r admissionRequest) review(hook hook) admissionv1.AdmissionReview {
	object := r.Object.Raw
	if object == nil {
		object = r.OldObject.Raw
	}
	kind := metav1.GroupVersionKind(schema.FromAPIVersionAndKind(quick.Get(object, "apiVersion").ToString(), quick.Get(object, "kind").ToString()))
	resource := metav1.GroupVersionResource(hook.target)
	r.User.Username = r.User.Name
	return admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: r.UID, Operation: r.Operation, Namespace: r.Namespace, Name: r.Name, UserInfo: r.User.UserInfo,
			Kind: kind, Resource: resource, SubResource: hook.Subresource,
			RequestKind: &kind, RequestResource: &resource, RequestSubResource: hook.Subresource,
			Object: r.Object, OldObject: r.OldObject, Options: r.Options, DryRun: &r.DryRun,
		},
	}
}
