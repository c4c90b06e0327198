// Package v1 has the webhooks of Sites.
package v1

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	webv1 "example.com/sites/api/v1"
)

// SetupSiteWebhookWithManager adds defaulting, validation and conversion.
func SetupSiteWebhookWithManager(mgr ctrl.Manager) error {
	hooks := siteHooks{mgr.GetClient()}
	return ctrl.NewWebhookManagedBy(mgr, &webv1.Site{}).WithDefaulter(hooks).WithValidator(hooks).Complete()
}

type siteHooks struct{ client.Reader }

func (siteHooks) Default(_ context.Context, site *webv1.Site) error {
	if site.Spec.Replicas == 0 {
		site.Spec.Replicas = 1
	}
	return nil
}

func (h siteHooks) ValidateCreate(ctx context.Context, site *webv1.Site) (admission.Warnings, error) {
	if site.Spec.Replicas > 9 {
		fault := field.Invalid(field.NewPath("spec", "replicas"), site.Spec.Replicas, "at most 9")
		return nil, apierrors.NewInvalid(webv1.GroupVersion.WithKind("Site").GroupKind(), site.Name, field.ErrorList{fault})
	}
	if site.Spec.Theme == "" {
		return nil, nil
	}
	var others webv1.SiteList
	if err := h.List(ctx, &others, client.InNamespace(site.Namespace), client.MatchingFields{"spec.theme": site.Spec.Theme}); err != nil {
		return nil, err
	}
	if len(others.Items) > 0 {
		return admission.Warnings{others.Items[0].Name + " has this theme too"}, nil
	}
	err := h.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Spec.Theme}, &corev1.ConfigMap{})
	if apierrors.IsNotFound(err) {
		return admission.Warnings{"there is no such theme"}, nil
	}
	return nil, err
}

func (siteHooks) ValidateUpdate(_ context.Context, before, site *webv1.Site) (admission.Warnings, error) {
	if site.Spec.Replicas > 2*before.Spec.Replicas {
		return nil, errors.New("replicas can at most double")
	}
	return nil, nil
}

func (siteHooks) ValidateDelete(ctx context.Context, site *webv1.Site) (admission.Warnings, error) {
	request, err := admission.RequestFromContext(ctx)
	if site.Labels["keep"] != "" {
		return nil, errors.New(request.Kind.Kind + " is kept from " + request.UserInfo.Username)
	}
	return nil, err
}
