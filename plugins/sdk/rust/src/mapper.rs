//! Turning events into keys and index values.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use crate::computed::Values;
use crate::decode::{self, encode};
use crate::{Error, Result, Watch};

/// Gives the namespaces and names of the keys that an object concerns.
pub(crate) type Keys = Box<dyn Fn(&str) -> Result<Vec<(String, String)>>>;

thread_local! {
    /// The plugin's watches under their final names, if any has a computed index.
    static WATCHES: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
}

/// A controller's function for the watch with this name.
pub(crate) struct Map<'a> {
    pub watch: String,
    pub controller: &'a str,
    pub keys: &'a Keys,
}

#[derive(Deserialize)]
struct Request {
    events: Vec<Event>,
    leading: bool,
}

#[derive(Deserialize)]
struct Event {
    watch: String,
    cause: String,
    object: usize,
    previous: Option<usize>,
}

#[derive(Default, Serialize)]
struct Answer<'a> {
    keys: Vec<Key<'a>>,
    indexes: Vec<Filing<'a>>,
    errors: Vec<Failure>,
}

#[derive(Serialize)]
struct Key<'a> {
    controller: &'a str,
    namespace: String,
    name: String,
    event: usize,
}

#[derive(Serialize)]
struct Filing<'a> {
    event: usize,
    index: &'a str,
    values: Vec<String>,
}

#[derive(Serialize)]
struct Failure {
    event: usize,
    message: String,
}

/// Lets this call's look-ups find the functions of these watches' indexes.
pub(crate) fn remember(watches: Vec<Watch>) {
    WATCHES.set(watches);
}

/// The function of an index of the watch that `is_read`, if it has one.
pub(crate) fn index_function(is_read: impl Fn(&Watch) -> bool, index: &str) -> Option<Values> {
    WATCHES.with_borrow(|watches| {
        let mut indexes = watches.iter().filter(|watch| is_read(watch)).flat_map(Watch::computed);
        indexes.find(|(name, _)| *name == index).map(|(_, values)| values.clone())
    })
}

pub(crate) fn answer(
    watches: &[Watch],
    maps: &[Map<'_>],
    request: &str,
    objects: &[String],
) -> Result<String> {
    let Request { events, leading } = decode::value("the request", request)?;
    let mut answer = Answer::default();
    for (event, Event { watch, cause, object, previous }) in events.into_iter().enumerate() {
        let mut failure: Option<Error> = None;
        let indexed = watches.iter().filter(|it| it.name.as_ref() == Some(&watch));
        for (index, values) in indexed.flat_map(Watch::computed).filter(|_| cause != "deleted") {
            match values.of(&objects[object]) {
                Ok(values) => answer.indexes.push(Filing { event, index, values }),
                Err(error) => failure = Some(error),
            }
        }
        for Map { controller, keys, .. } in maps.iter().filter(|it| leading && it.watch == watch) {
            for side in previous.into_iter().chain([object]) {
                let key = |(namespace, name)| Key { controller, namespace, name, event };
                match keys(&objects[side]) {
                    Ok(keys) => answer.keys.extend(keys.into_iter().map(key)),
                    Err(error) => failure = Some(error),
                }
            }
        }
        answer.errors.extend(failure.map(|error| Failure { event, message: error.to_string() }));
    }
    Ok(encode(&answer))
}
