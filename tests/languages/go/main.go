// The sample controller on the types of k8s.io/api. ../README.md describes the probes.
package main

import (
	"errors"
	"fmt"

	"berth.dev/berth"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type Foo struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		DeploymentName string `json:"deploymentName"`
		Replicas       *int32 `json:"replicas"`
	} `json:"spec"`
}

type FooStatus struct {
	AvailableReplicas int32 `json:"availableReplicas"`
}

var (
	foos        = berth.Kind[Foo]{APIVersion: "samplecontroller.k8s.io/v1alpha1", Kind: "Foo"}
	deployments = berth.Kind[appsv1.Deployment]{APIVersion: "apps/v1", Kind: "Deployment"}
)

func init() { berth.Register(describe) }

func main() {}

func describe() (berth.Plugin, error) {
	var config struct {
		Probes, Reach, Admission, Namespace, Conversion string
		Optional, Mapping, Projecting                   bool
	}
	if berth.Config(&config) != nil {
		return berth.Plugin{}, errors.New("probes must name a namespace")
	}
	if config.Admission != "" {
		return admissionPlugin(config.Admission, config.Namespace), nil
	}
	if config.Conversion != "" {
		return conversionPlugin(config.Conversion, config.Optional), nil
	}
	if config.Mapping {
		return mappingPlugin(), nil
	}
	if config.Projecting {
		return projectingPlugin(), nil
	}
	if config.Reach != "" {
		return reachPlugin(config.Reach), nil
	}
	if config.Probes != "" {
		return probePlugin(config.Probes), nil
	}
	return berth.Plugin{Controllers: []berth.AnyController{berth.Controller[Foo]{
		Name:         "foo",
		Primary:      foos,
		Owns:         []berth.Watched{deployments},
		WritesStatus: true,
		Reconcile:    reconcile,
	}}}, nil
}

func reconcile(cx *berth.Context, foo *Foo) (berth.Result, error) {
	// The read subscribes to this name, whoever holds it now.
	current, err := deployments.Cache().Namespace(foo.Namespace).Get(foo.Spec.DeploymentName)
	if err != nil {
		return berth.Result{}, err
	}

	_, err = deployments.Children(cx).Apply(newDeployment(foo))
	if berth.Reason(err) == "NotOwned" {
		err = fmt.Errorf("the Deployment %s exists and does not belong to this Foo", foo.Spec.DeploymentName)
		cx.Warning("ErrResourceExists", err.Error())
		return berth.Result{}, berth.Terminal(err)
	}
	if err != nil {
		return berth.Result{}, err
	}

	var status FooStatus
	if current != nil {
		status.AvailableReplicas = current.Status.AvailableReplicas
	}
	// Pruning removes the old Deployment when deploymentName changes.
	return berth.Result{Prune: true}, cx.SetStatus(status)
}

func newDeployment(foo *Foo) *appsv1.Deployment {
	replicas := int32(1)
	if foo.Spec.Replicas != nil {
		replicas = *foo.Spec.Replicas
	}
	labels := map[string]string{"app": "nginx", "controller": foo.Name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: foo.Spec.DeploymentName},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "nginx", Image: "nginx:latest"}}},
			},
		},
	}
}
