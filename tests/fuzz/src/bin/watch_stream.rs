//! A watch stream gives the same events, however it is cut into chunks.

#![no_main]

use berth_kube::informer::{Event, Events, Form};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [size, stream @ ..] = input else { return };
    assert_eq!(read(stream, usize::from(*size) + 1), read(stream, usize::MAX));
});

/// The events, and whether the stream is whole if it did not fail.
fn read(stream: &[u8], chunk_size: usize) -> (Vec<String>, Option<bool>) {
    let (mut events, mut seen) = (Events::default(), Vec::new());
    let fed = stream.chunks(chunk_size).try_for_each(|chunk| {
        events.feed(chunk, Form::whole(None), |event| {
            seen.push(match event {
                Event::Added(object) => format!("added {}", object.json()),
                Event::Modified(object) => format!("modified {}", object.json()),
                Event::Deleted(object) => format!("deleted {}", object.json()),
                Event::Bookmark(version) => format!("bookmark {version}"),
            });
            Ok(())
        })
    });
    (seen, fed.ok().map(|()| events.is_whole()))
}
