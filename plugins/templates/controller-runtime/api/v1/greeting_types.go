package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GreetingSpec is what its owner wants.
type GreetingSpec struct {
	// Name is whom to greet.
	Name string `json:"name"`
}

// GreetingStatus is what there is.
type GreetingStatus struct {
	Message string `json:"message,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`

// A Greeting has a ConfigMap with its message.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GreetingSpec `json:"spec"`
	// +optional
	Status GreetingStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// A GreetingList holds Greetings.
type GreetingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Greeting `json:"items"`
}
