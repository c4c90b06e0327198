package main

import (
	"context"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// The most replicas that the Foos of a namespace may have together.
const budget = 25

func addBudget(manager ctrl.Manager, _, _ int) error {
	return ctrl.NewWebhookManagedBy(manager, &Foo{}).WithValidator(validator{manager.GetClient()}).Complete()
}

type validator struct{ cache client.Reader }

func (v validator) ValidateCreate(ctx context.Context, foo *Foo) (admission.Warnings, error) {
	var others FooList
	if err := v.cache.List(ctx, &others, client.InNamespace(foo.Namespace)); err != nil {
		return nil, err
	}
	sum := foo.Spec.Replicas
	for n := range others.Items {
		if other := &others.Items[n]; other.Name != foo.Name {
			sum += other.Spec.Replicas
		}
	}
	if sum > budget {
		return nil, fmt.Errorf("%d replicas are over the budget of %d", sum, budget)
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, foo *Foo) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, foo)
}

func (validator) ValidateDelete(context.Context, *Foo) (admission.Warnings, error) {
	return nil, nil
}
