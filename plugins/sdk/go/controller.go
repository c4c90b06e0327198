package berth

import (
	"fmt"
	"time"
)

// A Controller has one key for each object of its primary watch.
//
// Reconcile is called while the object exists. Once it is being deleted, Finalize is called if it
// is set; Reconcile is then called only if the controller has neither children nor a finalizer.
// An object that cannot be decoded as T fails its key alone, with a terminal error.
type Controller[T any] struct {
	// Name is a DNS label. Children are marked with it, so a renamed controller no longer knows them.
	Name string
	// Primary and Reconcile are required.
	Primary   Watched
	Reconcile func(cx *Context, object *T) (Result, error)

	// Finalize, if set, holds each object with the finalizer berth.dev/PLUGIN. When the object is
	// deleted or leaves the selector, it is called until it succeeds without a requeue.
	Finalize func(cx *Context, object *T) (Result, error)
	// OwnFinalizer names the finalizer berth.dev/PLUGIN.CONTROLLER, for when several controllers
	// of a plugin hold the same objects.
	OwnFinalizer bool
	// Gone handles a key whose object was deleted or left the selector, in place of pruning its
	// children. last is nil if the object was never seen. Deletions while Berth is down can go
	// unseen, so clean-up that must happen belongs in Finalize.
	Gone func(cx *Context, last *T) (Result, error)

	// Owns are the watches that hold its children. [Kind.Children] may write those kinds.
	Owns []Watched
	// Reads are further watches for [Kind.Cache]. A change wakes the keys that read it.
	Reads []Watched
	// Maps are watches whose objects name the keys that they wake.
	Maps []AnyMap
	// WakesOnOwnWrites has a key's own writes wake it, as those of others do.
	WakesOnOwnWrites bool
	// Access allows further requests through [Kind.API].
	Access []Access
	// WritesStatus allows [Context.SetStatus].
	WritesStatus bool
	// KeepsPrevious has Berth keep each object as of its last success, for [Previous].
	KeepsPrevious bool
	Debounce      Debounce
}

// A Singleton is a controller with one key and no primary object. It runs once all watches are
// synced, and again whenever something that it read changes. Its fields are as in [Controller].
type Singleton struct {
	Name      string
	Reconcile func(cx *Context) (Result, error)
	Owns      []Watched
	Reads     []Watched
	Access    []Access
	Debounce  Debounce

	WakesOnOwnWrites bool
}

// Debounce calls a key only once its changes have stopped for Quiet, or Longest after the first.
type Debounce struct {
	Quiet, Longest time.Duration
}

// AnyController is a [Controller] of any type, or a [Singleton].
type AnyController interface {
	bind() bound
}

// bound is a controller whose type is hidden in its function.
type bound struct {
	name             string
	primary          Watched
	owns, reads      []Watched
	maps             []AnyMap
	ownWrites        bool
	access           []Access
	finalizer        string
	status, previous bool
	debounce         Debounce
	run              func(*Context) (Result, error)
}

func (s Singleton) bind() bound {
	if s.Reconcile == nil {
		panic(fmt.Sprintf("the singleton %q needs a Reconcile", s.Name))
	}
	return bound{
		name: s.Name, owns: s.Owns, reads: s.Reads, access: s.Access, debounce: s.Debounce,
		ownWrites: s.WakesOnOwnWrites, run: s.Reconcile,
	}
}

func (c Controller[T]) bind() bound {
	if c.Primary == nil || c.Reconcile == nil {
		panic(fmt.Sprintf("the controller %q needs a Primary and a Reconcile", c.Name))
	}
	finalizer := ""
	if c.Finalize != nil {
		finalizer = "plugin"
		if c.OwnFinalizer {
			finalizer = "controller"
		}
	}
	return bound{
		name: c.Name, primary: c.Primary, owns: c.Owns, reads: c.Reads, access: c.Access,
		finalizer: finalizer, status: c.WritesStatus, previous: c.KeepsPrevious,
		debounce: c.Debounce, maps: c.Maps, ownWrites: c.WakesOnOwnWrites, run: c.run,
	}
}

func (c Controller[T]) run(cx *Context) (Result, error) {
	var step func(*Context, *T) (Result, error)
	switch cx.function {
	case "reconcile":
		step = c.Reconcile
	case "finalize":
		step = c.Finalize
	case "gone":
		step = c.Gone
	}
	if step == nil {
		return Result{Prune: cx.function == "gone"}, nil
	}
	if cx.object == nil {
		return step(cx, nil)
	}
	object, err := decode[T](cx.object)
	if err != nil {
		return Result{}, Terminal(err)
	}
	return step(cx, object)
}
