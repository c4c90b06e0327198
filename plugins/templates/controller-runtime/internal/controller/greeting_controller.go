// Package controller has the operator's controllers. It knows nothing of Berth.
package controller

import (
	"cmp"
	"context"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	examplev1 "example.com/my-plugin/api/v1"
)

// A GreetingReconciler keeps a ConfigMap with a message for each Greeting.
type GreetingReconciler struct {
	client.Client
}

// +kubebuilder:rbac:groups=example.com,resources=greetings,verbs=get;list;watch
// +kubebuilder:rbac:groups=example.com,resources=greetings/status;greetings/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update

// Reconcile runs when a Greeting or its ConfigMap changes.
func (r *GreetingReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting examplev1.Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	message := fmt.Sprintf("%s, %s!", cmp.Or(os.Getenv("SALUTATION"), "Hello"), greeting.Spec.Name)

	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, configMap, func() error {
		configMap.Data = map[string]string{"message": message}
		return ctrl.SetControllerReference(&greeting, configMap, r.Scheme())
	})
	if err != nil || greeting.Status.Message == message {
		return ctrl.Result{}, err
	}
	greeting.Status.Message = message
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}

// SetupWithManager adds the controller.
func (r *GreetingReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&examplev1.Greeting{}).Owns(&corev1.ConfigMap{}).Complete(r)
}
