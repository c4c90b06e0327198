package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	webv1 "example.com/sites/api/v1"
)

type (
	check   = func(ctx context.Context, r *CheckReconciler, subject *corev1.ConfigMap) (any, error)
	subject = *corev1.ConfigMap
)

// describe gives what a program can tell of an error.
func describe(err error) string {
	var status *apierrors.StatusError
	switch {
	case meta.IsNoMatchError(err):
		return "no match"
	case errors.As(err, &status):
		return fmt.Sprint(status.ErrStatus.Code, " ", status.ErrStatus.Reason, ": ", err)
	}
	return "error: " + err.Error()
}

func beside(subject subject, name string) client.ObjectKey {
	return client.ObjectKey{Namespace: subject.Namespace, Name: name}
}

func named(subject subject, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: subject.Namespace, Name: name}
}

func getting[T client.Object](object T, name string, tell func(T) any) check {
	return func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		object := object.DeepCopyObject().(T)
		err := r.Get(ctx, beside(subject, name), object)
		return []any{object.GetObjectKind().GroupVersionKind().Kind, tell(object)}, err
	}
}

func listing(list client.ObjectList, options ...client.ListOption) check {
	return func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		list, names := list.DeepCopyObject().(client.ObjectList), []string{}
		if err := r.List(ctx, list, append(options, client.InNamespace(subject.Namespace))...); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			names = append(names, item.(client.Object).GetName())
			return nil
		})
		slices.Sort(names)
		return names, err
	}
}

func typeMeta(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func loose(apiVersion, kind string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

func nameOf[T client.Object](object T) any { return object.GetName() }

// checks take for granted the Site home with the theme dark, and the Secrets shown and hidden.
var checks = map[string]check{
	"get":              getting(&webv1.Site{}, "home", func(site *webv1.Site) any { return site.Spec }),
	"get-absent":       getting(&webv1.Site{}, "none", nameOf),
	"get-unwatched":    getting(&corev1.Secret{}, "shown", func(secret *corev1.Secret) any { return []any{string(secret.Data["a"]), secret.Annotations} }),
	"get-unselected":   getting(&corev1.Secret{}, "hidden", nameOf),
	"get-cluster":      getting(&corev1.Namespace{}, "default", nameOf),
	"get-metadata":     getting(&metav1.PartialObjectMetadata{TypeMeta: typeMeta("apps/v1", "Deployment")}, "home", nameOf),
	"get-unstructured": getting(loose("web.example.com/v1", "Site"), "home", func(site *unstructured.Unstructured) any { return site.Object["spec"] }),
	"get-unserved":     getting(&metav1.PartialObjectMetadata{TypeMeta: typeMeta("web.example.com/v1", "Shop")}, "home", nameOf),
	"list-labels":      listing(&corev1.ConfigMapList{}, client.MatchingLabels{siteLabel: "home"}),
	"list-odd-labels":  listing(&corev1.ConfigMapList{}, client.MatchingLabels{siteLabel: "no such value"}),
	"list-nothing":     listing(&corev1.ConfigMapList{}, client.MatchingLabelsSelector{Selector: labels.Nothing()}),
	"list-index":       listing(&corev1.ConfigMapList{}, client.MatchingFields{"owner": "home"}),
	"list-no-index":    listing(&corev1.ConfigMapList{}, client.MatchingFields{"colour": "red"}),
	"list-cluster":     listing(&corev1.NamespaceList{}),
	"list-limit":       listing(&webv1.SiteList{}, client.Limit(1)),
	"list-metadata":    listing(&metav1.PartialObjectMetadataList{TypeMeta: typeMeta("apps/v1", "DeploymentList")}),
	"list-live":        listing(&unstructured.UnstructuredList{Object: loose("v1", "ConfigMapList").Object}, client.MatchingFields{"metadata.name": "dark"}),
	"cache-unstructured": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		site := loose("web.example.com/v1", "Site")
		err := r.manager.GetCache().Get(ctx, beside(subject, "home"), site)
		replicas, _, _ := unstructured.NestedInt64(site.Object, "spec", "replicas")
		return replicas, err
	},
	"live-metadata": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		list := &metav1.PartialObjectMetadataList{TypeMeta: typeMeta("v1", "SecretList")}
		err := r.manager.GetAPIReader().List(ctx, list, client.InNamespace(subject.Namespace), client.Limit(1))
		return []any{len(list.Items), list.Continue != ""}, err
	},
	"no-namespace": func(ctx context.Context, r *CheckReconciler, _ subject) (any, error) {
		return nil, r.Get(ctx, client.ObjectKey{Name: "dark"}, &corev1.ConfigMap{})
	},
	"copies": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		var first, second webv1.Site
		if err := r.Get(ctx, beside(subject, "home"), &first); err != nil {
			return nil, err
		}
		clear(first.Spec.Pages)
		err := r.Get(ctx, beside(subject, "home"), &second)
		return second.Spec.Pages, err
	},
	"exists": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		return nil, r.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(subject, "dark")})
	},
	"invalid": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		err := r.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(subject, "Odd")})
		cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
		return []any{apierrors.IsInvalid(err), cause.Field}, nil
	},
	"conflict": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		stale := subject.DeepCopy()
		stale.ResourceVersion = "1"
		return nil, r.Update(ctx, stale)
	},
	"dry-run": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		tried := &corev1.ConfigMap{ObjectMeta: named(subject, "tried")}
		if err := r.Create(ctx, tried, client.DryRunAll); err != nil {
			return nil, err
		}
		return tried.ManagedFields, r.manager.GetAPIReader().Get(ctx, beside(subject, "tried"), tried)
	},
	"precondition": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		return apierrors.IsConflict(r.Delete(ctx, subject, client.Preconditions{UID: new(types.UID("other"))})), nil
	},
	"json-patch": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		patched := subject.DeepCopy()
		err := r.Patch(ctx, patched, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/data","value":{"a":"1"}}]`)), client.DryRunAll)
		return patched.Data, err
	},
	"scale": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		var scale autoscalingv1.Scale
		err := r.SubResource("scale").Get(ctx, &appsv1.Deployment{ObjectMeta: named(subject, "home")}, &scale)
		return scale.Spec.Replicas, err
	},
	"forbidden": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		return apierrors.IsForbidden(r.Delete(ctx, &corev1.Secret{ObjectMeta: named(subject, "shown")})), nil
	},
	"mapper": func(_ context.Context, r *CheckReconciler, _ subject) (any, error) {
		mapping, err := r.RESTMapper().RESTMapping(schema.GroupKind{Group: "networking.k8s.io", Kind: "IngressClass"})
		if err != nil {
			return nil, err
		}
		return []any{mapping.Resource, mapping.Scope.Name()}, nil
	},
	"clientset": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		theme, err := kubernetes.NewForConfigOrDie(r.manager.GetConfig()).CoreV1().ConfigMaps(subject.Namespace).Get(ctx, "dark", metav1.GetOptions{})
		return theme.Data, err
	},
	"event": func(ctx context.Context, r *CheckReconciler, subject subject) (any, error) {
		secret := &corev1.Secret{ObjectMeta: named(subject, "logged"), StringData: map[string]string{"a": "never in a log"}}
		ctrl.LoggerFrom(ctx).V(1).Info("checking", "secret", secret)
		r.manager.GetEventRecorderFor("checks").Event(subject, corev1.EventTypeWarning, "Checked", "by the older recorder")
		return "recorded", nil
	},
	"http": func(_ context.Context, _ *CheckReconciler, subject subject) (any, error) {
		response, err := http.Get(subject.Data["url"])
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return response.StatusCode, err
	},

	// These go otherwise in a plugin.
	"unlisted": getting(&corev1.Service{}, "home", nameOf),
	"file": func(context.Context, *CheckReconciler, subject) (any, error) {
		return os.ReadFile("theme.css")
	},
	"socket": func(_ context.Context, _ *CheckReconciler, subject subject) (any, error) {
		return net.Dial("tcp", subject.Data["address"])
	},
	"late-watch": func(_ context.Context, r *CheckReconciler, _ subject) (any, error) {
		return "added", r.controller.Watch(source.Kind[client.Object](r.manager.GetCache(), &corev1.Secret{}, &handler.EnqueueRequestForObject{}))
	},
	"give-up": func(_ context.Context, r *CheckReconciler, _ subject) (any, error) {
		r.later <- nil
		return "told", nil
	},
}
