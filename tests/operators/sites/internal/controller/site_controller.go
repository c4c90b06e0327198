// Package controller has the operator's controllers. It knows nothing of Berth.
package controller

import (
	"context"
	"errors"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	webv1 "example.com/sites/api/v1"
)

const (
	finalizer = "web.example.com/pages"
	siteLabel = "web.example.com/site"
)

var published = prometheus.NewCounter(prometheus.CounterOpts{Name: "sites_published_total", Help: "Sites that have become ready."})

func init() { metrics.Registry.MustRegister(published) }

// A SiteReconciler keeps a Site's pages and its Deployment.
type SiteReconciler struct {
	client.Client
	recorder events.EventRecorder
}

// SetupWithManager adds the controller and its indexes.
func (r *SiteReconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.recorder = mgr.GetEventRecorder("sites")
	byTheme := func(object client.Object) []string { return []string{object.(*webv1.Site).Spec.Theme} }
	byOwner := func(object client.Object) []string {
		if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == "Site" {
			return []string{owner.Name}
		}
		return nil
	}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(context.Background(), &webv1.Site{}, "spec.theme", byTheme),
		mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.ConfigMap{}, "owner", byOwner),
		ctrl.NewControllerManagedBy(mgr).
			For(&webv1.Site{}).
			Owns(&corev1.ConfigMap{}).
			Owns(&appsv1.Deployment{}, builder.OnlyMetadata, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.sitesWithTheme)).
			Complete(r),
	)
}

func (r *SiteReconciler) sitesWithTheme(ctx context.Context, theme client.Object) (requests []reconcile.Request) {
	var sites webv1.SiteList
	if err := r.List(ctx, &sites, client.InNamespace(theme.GetNamespace()), client.MatchingFields{"spec.theme": theme.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot list the Sites")
	}
	for _, site := range sites.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&site)})
	}
	return requests
}

// Reconcile takes one step at a time, and counts on its own write to be called for the next.
func (r *SiteReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := new(webv1.Site)
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !site.DeletionTimestamp.IsZero() {
		err := r.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(site.Namespace), client.MatchingLabels{siteLabel: site.Name})
		if err == nil && controllerutil.RemoveFinalizer(site, finalizer) {
			err = r.Update(ctx, site)
		}
		return ctrl.Result{}, err
	}
	if controllerutil.AddFinalizer(site, finalizer) {
		return ctrl.Result{}, r.Update(ctx, site)
	}
	if site.Status.ObservedGeneration != site.Generation {
		site.Status = webv1.SiteStatus{Phase: "Pending", ObservedGeneration: site.Generation}
		return ctrl.Result{}, r.Status().Update(ctx, site)
	}
	if err := errors.Join(r.keepPages(ctx, site), r.keepDeployment(ctx, site)); err != nil || site.Status.Phase == "Ready" {
		return ctrl.Result{}, err
	}
	patch := client.MergeFromWithOptions(site.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	site.Status.Phase = "Ready"
	if err := r.Status().Patch(ctx, site, patch); err != nil {
		return ctrl.Result{}, err
	}
	published.Inc()
	ctrl.LoggerFrom(ctx).Info("published", "pages", len(site.Spec.Pages))
	r.recorder.Eventf(site, nil, corev1.EventTypeNormal, "Published", "Publish", "%d pages", len(site.Spec.Pages))
	return ctrl.Result{}, nil
}

func (r *SiteReconciler) keepPages(ctx context.Context, site *webv1.Site) error {
	var theme corev1.ConfigMap
	if err := r.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Spec.Theme}, &theme); client.IgnoreNotFound(err) != nil {
		return err
	}
	for name, text := range site.Spec.Pages {
		page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name + "-" + name}}
		_, err := controllerutil.CreateOrUpdate(ctx, r.Client, page, func() error {
			page.Labels = map[string]string{siteLabel: site.Name}
			page.Data = map[string]string{"page": name, "text": text, "colour": theme.Data["colour"], "footer": os.Getenv("FOOTER")}
			return ctrl.SetControllerReference(site, page, r.Scheme())
		})
		if err != nil {
			return err
		}
	}
	var pages corev1.ConfigMapList
	err := r.List(ctx, &pages, client.InNamespace(site.Namespace), client.MatchingFields{"owner": site.Name})
	for _, page := range pages.Items {
		if _, isWanted := site.Spec.Pages[page.Data["page"]]; !isWanted {
			err = errors.Join(err, client.IgnoreNotFound(r.Delete(ctx, &page)))
		}
	}
	return err
}

func (r *SiteReconciler) keepDeployment(ctx context.Context, site *webv1.Site) error {
	labels := map[string]string{siteLabel: site.Name}
	owner := metaapply.OwnerReference().WithAPIVersion(webv1.GroupVersion.String()).WithKind("Site").
		WithName(site.Name).WithUID(site.UID).WithController(true)
	pod := coreapply.PodTemplateSpec().WithLabels(labels).
		WithSpec(coreapply.PodSpec().WithContainers(coreapply.Container().WithName("server").WithImage("server")))
	deployment := appsapply.Deployment(site.Name, site.Namespace).WithOwnerReferences(owner).WithSpec(appsapply.DeploymentSpec().
		WithReplicas(site.Spec.Replicas).WithSelector(metaapply.LabelSelector().WithMatchLabels(labels)).WithTemplate(pod))
	return r.Apply(ctx, deployment, client.FieldOwner("sites"), client.ForceOwnership)
}
