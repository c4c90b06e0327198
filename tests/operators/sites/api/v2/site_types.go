// Package v2 has other names for a Site's fields, and keeps its theme in an annotation.
package v2

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	webv1 "example.com/sites/api/v1"
)

const theme = "web.example.com/theme"

// AddToScheme adds the type.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(schema.GroupVersion{Group: webv1.GroupVersion.Group, Version: "v2"}, &Site{})
	return nil
}

// A Site is a spoke of v1's.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec         `json:"spec,omitzero"`
	Status            webv1.SiteStatus `json:"status,omitzero"`
}

// SiteSpec is what its owner wants.
type SiteSpec struct {
	Content map[string]string `json:"content,omitempty"`
	Servers int32             `json:"servers,omitempty"`
}

// ConvertTo fills in the hub.
func (s *Site) ConvertTo(hub conversion.Hub) error {
	site := hub.(*webv1.Site)
	site.ObjectMeta, site.Status = *s.ObjectMeta.DeepCopy(), s.Status
	site.Spec = webv1.SiteSpec{Pages: s.Spec.Content, Replicas: s.Spec.Servers, Theme: s.Annotations[theme]}
	delete(site.Annotations, theme)
	return nil
}

// ConvertFrom takes the hub's content.
func (s *Site) ConvertFrom(hub conversion.Hub) error {
	site := hub.(*webv1.Site)
	s.ObjectMeta, s.Status = *site.ObjectMeta.DeepCopy(), site.Status
	s.Spec = SiteSpec{Content: site.Spec.Pages, Servers: site.Spec.Replicas}
	if site.Spec.Theme != "" {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, theme, site.Spec.Theme)
	}
	return nil
}

// DeepCopyObject makes it a runtime.Object.
func (s *Site) DeepCopyObject() runtime.Object {
	copied := *s
	copied.ObjectMeta, copied.Spec.Content = *s.ObjectMeta.DeepCopy(), maps.Clone(s.Spec.Content)
	return &copied
}
