//! Controllers: what is watched for a function, and what it may write.

use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::context::Function;
use crate::mapper::Keys;
use crate::{Access, Action, Context, Resource, Result, ResultExt, Watch};

type Step = Box<dyn Fn(&Context) -> Result<Action>>;

/// A queue of keys, and the functions that handle them. `T` is the type of its primary objects.
///
/// | The key's object | What is called |
/// |---|---|
/// | Exists | The reconcile function |
/// | Is being deleted or has left the selector, and holds the finalizer | The [finalizer](Self::finalizer) |
/// | Is being deleted otherwise | Nothing, if the controller has children or a finalizer, since work done now would only be undone. Else the reconcile function |
/// | Is gone | The function given to [`on_gone`](Self::on_gone). By default the children are pruned |
///
/// An object that cannot be decoded as `T` fails its key alone, with a terminal error.
#[must_use]
pub struct Controller<T> {
    pub(crate) bound: Bound,
    decodes_to: PhantomData<fn(T)>,
}

/// A controller whose type is hidden in its functions.
pub(crate) struct Bound {
    pub name: String,
    pub primary: Option<Watch>,
    pub owns: Vec<Watch>,
    pub reads: Vec<Watch>,
    pub maps: Vec<(Watch, Keys)>,
    pub access: Vec<Access>,
    pub status: bool,
    pub previous: bool,
    pub own_writes: bool,
    pub debounce: Option<(Duration, Duration)>,
    /// Whose name the finalizer bears, in the descriptor's word, and its function.
    pub finalizer: Option<(&'static str, Step)>,
    reconcile: Step,
    gone: Option<Step>,
}

impl<T: DeserializeOwned> Controller<T> {
    /// A controller with one key for each object of `T`'s kind. The name is a DNS label. Children
    /// are marked with it, so a renamed controller no longer knows them.
    pub fn new(
        name: impl Into<String>,
        reconcile: impl Fn(T, &Context) -> Result<Action> + 'static,
    ) -> Self
    where
        T: Resource,
    {
        Self::watching(name, Watch::of::<T>(), reconcile)
    }

    /// A controller with one key for each object of a watch.
    pub fn watching(
        name: impl Into<String>,
        primary: Watch,
        reconcile: impl Fn(T, &Context) -> Result<Action> + 'static,
    ) -> Self {
        Self::from_parts(name.into(), Some(primary), decoding(reconcile))
    }

    /// Holds each object with the finalizer `berth.dev/PLUGIN`, which Berth adds before the first
    /// call. When the object is deleted or leaves the selector, `finalize` is called until it
    /// answers [`Action::done`].
    pub fn finalizer(mut self, finalize: impl Fn(T, &Context) -> Result<Action> + 'static) -> Self {
        self.bound.finalizer = Some(("plugin", decoding(finalize)));
        self
    }

    /// As [`finalizer`](Self::finalizer), with the name `berth.dev/PLUGIN.CONTROLLER`, for when
    /// several controllers of a plugin hold the same objects.
    pub fn own_finalizer(
        mut self,
        finalize: impl Fn(T, &Context) -> Result<Action> + 'static,
    ) -> Self {
        self.bound.finalizer = Some(("controller", decoding(finalize)));
        self
    }

    /// Handles keys whose object was deleted or left the selector, in place of pruning their
    /// children. [`Context::object`] has the last known state, if there is one. A deletion while
    /// Berth is down goes unseen unless the key has children, so clean-up that must happen belongs
    /// in a [finalizer](Self::finalizer).
    pub fn on_gone(mut self, gone: impl Fn(&Context) -> Result<Action> + 'static) -> Self {
        self.bound.gone = Some(Box::new(gone));
        self
    }

    /// Allows [`Context::set_status`].
    pub fn writes_status(mut self) -> Self {
        self.bound.status = true;
        self
    }

    /// Has Berth keep each object as of its last success, for [`Context::previous`].
    pub fn keeps_previous(mut self) -> Self {
        self.bound.previous = true;
        self
    }
}

impl Controller<()> {
    /// A controller with one key and no primary object. It runs once all watches are synced, and
    /// again whenever something that it read changes.
    pub fn singleton(
        name: impl Into<String>,
        reconcile: impl Fn(&Context) -> Result<Action> + 'static,
    ) -> Self {
        Self::from_parts(name.into(), None, Box::new(reconcile))
    }
}

impl<T> Controller<T> {
    fn from_parts(name: String, primary: Option<Watch>, reconcile: Step) -> Self {
        let bound = Bound {
            name,
            primary,
            owns: Vec::new(),
            reads: Vec::new(),
            maps: Vec::new(),
            access: Vec::new(),
            status: false,
            previous: false,
            own_writes: false,
            debounce: None,
            finalizer: None,
            reconcile,
            gone: None,
        };
        Self { bound, decodes_to: PhantomData }
    }

    /// Watches `Child`'s kind, and allows [`Context::children`] to apply, create, patch and delete
    /// it. A change to a child wakes its key.
    pub fn owns<Child: Resource>(self) -> Self {
        self.owns_watch(Watch::of::<Child>())
    }

    /// As [`owns`](Self::owns), for children that a narrower watch holds.
    pub fn owns_watch(mut self, watch: Watch) -> Self {
        self.bound.owns.push(watch);
        self
    }

    /// Watches `Other`'s kind, for [`cache`](crate::cache). A change wakes the keys that read it.
    pub fn reads<Other: Resource>(self) -> Self {
        self.reads_watch(Watch::of::<Other>())
    }

    /// As [`reads`](Self::reads), for a watch with selectors, indexes or filters.
    pub fn reads_watch(mut self, watch: Watch) -> Self {
        self.bound.reads.push(watch);
        self
    }

    /// Watches `Other`'s kind, and wakes the keys that `keys` gives for an object that has changed,
    /// both as it was and as it is. A key is a namespace and a name. Use it only for what no read
    /// subscribes to. A [template](crate::Plugin::template)'s controller cannot have one.
    pub fn maps<Other: Resource + DeserializeOwned>(
        self,
        keys: impl Fn(Other) -> Result<Vec<(String, String)>> + 'static,
    ) -> Self {
        self.maps_watch(Watch::of::<Other>(), keys)
    }

    /// As [`maps`](Self::maps), for a narrower watch that is neither optional nor for members.
    pub fn maps_watch<Other: DeserializeOwned>(
        mut self,
        watch: Watch,
        keys: impl Fn(Other) -> Result<Vec<(String, String)>> + 'static,
    ) -> Self {
        crate::plugin::use_mapper();
        self.bound.maps.push((watch, Box::new(move |json| keys(crate::decode::object(json)?))));
        self
    }

    /// Has a key's own writes wake it, as those of others do.
    pub fn wakes_on_own_writes(mut self) -> Self {
        self.bound.own_writes = true;
        self
    }

    /// Allows further requests through [`api`](crate::api).
    pub fn access(mut self, access: Access) -> Self {
        self.bound.access.push(access);
        self
    }

    /// Calls a key only once its changes have stopped for `quiet`, or `longest` after the first.
    pub fn debounce(mut self, quiet: Duration, longest: Duration) -> Self {
        self.bound.debounce = Some((quiet, longest));
        self
    }
}

fn decoding<T: DeserializeOwned>(step: impl Fn(T, &Context) -> Result<Action> + 'static) -> Step {
    Box::new(move |cx| step(crate::decode::object(cx.object_json()).terminal()?, cx))
}

impl Bound {
    /// Calls the function that the request is for.
    pub fn run(&self, cx: &Context) -> Result<Action> {
        match (cx.function(), &self.finalizer, &self.gone) {
            (Function::Reconcile, ..) => (self.reconcile)(cx),
            (Function::Finalize, Some((_, finalize)), _) => finalize(cx),
            (Function::Gone, _, Some(gone)) => gone(cx),
            (Function::Gone, ..) => Ok(Action::done().prune()),
            _ => Ok(Action::done()),
        }
    }
}
