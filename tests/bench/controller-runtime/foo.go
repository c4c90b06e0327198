package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builtin "k8s.io/client-go/kubernetes/scheme"
)

var fooVersion = schema.GroupVersion{Group: "samplecontroller.k8s.io", Version: "v1alpha1"}

// Foo is the sample's custom kind.
type Foo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		DeploymentName string `json:"deploymentName"`
		Replicas       int32  `json:"replicas"`
	} `json:"spec"`
	Status *FooStatus `json:"status,omitempty"`
}

// FooStatus is never changed in place, so copies may share it.
type FooStatus struct {
	AvailableReplicas int32 `json:"availableReplicas"`
}

// FooList is a page of Foos.
type FooList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Foo `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (foo *Foo) DeepCopyObject() runtime.Object {
	copied := *foo
	foo.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

// DeepCopyObject implements runtime.Object.
func (list *FooList) DeepCopyObject() runtime.Object {
	copied := FooList{TypeMeta: list.TypeMeta, ListMeta: *list.DeepCopy()}
	for _, foo := range list.Items {
		copied.Items = append(copied.Items, *foo.DeepCopyObject().(*Foo))
	}
	return &copied
}

func scheme() *runtime.Scheme {
	builtin.Scheme.AddKnownTypes(fooVersion, &Foo{}, &FooList{})
	metav1.AddToGroupVersion(builtin.Scheme, fooVersion)
	return builtin.Scheme
}
