// Package v1 is the version in which Sites are stored.
package v1

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the apiVersion.
var GroupVersion = schema.GroupVersion{Group: "web.example.com", Version: "v1"}

// AddToScheme adds the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// A Site has a ConfigMap for each page, and a Deployment.
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec   `json:"spec,omitzero"`
	Status            SiteStatus `json:"status,omitzero"`
}

// SiteSpec is what its owner wants.
type SiteSpec struct {
	Pages map[string]string `json:"pages,omitempty"`
	// Theme names a ConfigMap, whose colour goes into each page.
	Theme    string `json:"theme,omitempty"`
	Replicas int32  `json:"replicas,omitempty"`
}

// SiteStatus is what there is.
type SiteStatus struct {
	Phase              string `json:"phase,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
}

// A SiteList holds Sites.
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Site `json:"items"`
}

// Hub marks the version that the others convert to.
func (*Site) Hub() {}

// DeepCopyObject makes it a runtime.Object.
func (s *Site) DeepCopyObject() runtime.Object {
	copied := *s
	copied.ObjectMeta, copied.Spec.Pages = *s.ObjectMeta.DeepCopy(), maps.Clone(s.Spec.Pages)
	return &copied
}

// DeepCopyObject makes it a runtime.Object.
func (l *SiteList) DeepCopyObject() runtime.Object {
	copied := SiteList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy()}
	for _, site := range l.Items {
		copied.Items = append(copied.Items, *site.DeepCopyObject().(*Site))
	}
	return &copied
}
