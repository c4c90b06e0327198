//! Reading pages of lists and streams of watch events.

use berth_model::scan::{Malformed, Scanner};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::object::{Form, Object, Parts};
use crate::cluster::Failure;

/// The longest watch event, in bytes. etcd's own limit is far lower.
const MAX_EVENT: usize = 64 << 20;

/// The bytes of a page that are gathered before its items are read.
const BATCH: usize = 1 << 20;
/// The most of a page that is held because no item can be taken out of it.
const MAX_REST: usize = 1 << 30;

#[derive(Default)]
pub struct Page {
    pub items: Vec<Object>,
    pub metadata: ListMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub next: String,
    pub remaining_item_count: Option<usize>,
}

impl Page {
    pub fn parse(json: &[u8], form: Form<'_>) -> Result<Self, Failure> {
        Self::read(json, form).map_err(|error| Failure::garbled("list", error))
    }

    fn read(json: &[u8], form: Form<'_>) -> Result<Self, Malformed> {
        let (mut json, mut page) = (Scanner::new(str::from_utf8(json)?), Self::default());
        let mut has_items = false;
        json.fields(|name, json| {
            has_items |= name == "\"items\"";
            match name {
                "\"items\"" if json.peek() == Some(b'n') => json.decode(),
                "\"items\"" => json
                    .items(|json| Parts::read(json).map(|it| page.items.push(it.stored_as(form)))),
                "\"metadata\"" => json.decode().map(|metadata| page.metadata = metadata),
                _ => json.value().map(drop),
            }
        })?;
        // Some other JSON, from a proxy say, must not pass for an empty list.
        if has_items { Ok(page) } else { Err(json.malformed()) }
    }

    /// Where the items begin and what is known before them, if the start of a page has that.
    fn peek(start: &[u8]) -> Option<(usize, ListMetadata)> {
        const ITEMS: &[u8] = b"\"items\":[";
        let head = &start[..memchr::memmem::find(start, ITEMS)? + ITEMS.len()];
        let page = Self::parse(&[head, b"]}"].concat(), Form::whole(None));
        Some((head.len(), page.ok()?.metadata))
    }

    /// The token for the next page, if the start of this one has it, as for built-in kinds.
    pub fn peek_next(start: &[u8]) -> Option<String> {
        Some(Self::peek(start)?.1.next).filter(|next| !next.is_empty())
    }
}

/// Takes the items out of a page as it arrives, so that the page is never in memory whole.
#[derive(Default)]
pub struct Items {
    /// The page so far, without the items that were given out.
    rest: Vec<u8>,
    /// The length at which it is next worth reading, if that is more than a batch.
    due: usize,
}

impl Items {
    pub fn feed(&mut self, chunk: &[u8], form: Form<'_>) -> Result<Vec<Object>, Failure> {
        self.rest.extend_from_slice(chunk);
        let mut items = Vec::new();
        if self.rest.len() < self.due.max(BATCH) {
            return Ok(items);
        }
        if let Some((start, _)) = Page::peek(&self.rest) {
            // A character may be cut off too.
            let rest = &self.rest[start..];
            let text = str::from_utf8(rest).or_else(|it| str::from_utf8(&rest[..it.valid_up_to()]));
            let (mut json, mut length) = (Scanner::new(text.unwrap_or_default()), 0);
            // It stops at the last item, at one that is cut off, and at a fault, which `finish` reports.
            while let Ok(item) = Parts::read(&mut json)
                && json.takes(b',')
            {
                items.push(item.stored_as(form));
                length = json.offset();
            }
            self.rest.drain(start..start + length);
        }
        self.due = self.due.max(2 * self.rest.len());
        if self.rest.len() > MAX_REST { Err(Failure::too_large(MAX_REST)) } else { Ok(items) }
    }

    /// The page, with the items that were not given out. It is then ready for the next.
    pub fn finish(&mut self, form: Form<'_>) -> Result<Page, Failure> {
        let page = Page::parse(&self.rest, form);
        self.rest.clear();
        page
    }
}

pub enum Event {
    Added(Object),
    Modified(Object),
    Deleted(Object),
    /// Holds a resourceVersion.
    Bookmark(Box<str>),
}

/// Cuts a watch stream into events, however it is cut into chunks.
#[derive(Default)]
pub struct Events {
    /// The start of an event whose end is still to come.
    partial: Vec<u8>,
}

impl Events {
    /// Hands each event that `chunk` completes to `take`. The server's own errors end the stream.
    pub fn feed(
        &mut self,
        mut chunk: &[u8],
        form: Form<'_>,
        mut take: impl FnMut(Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let mut begun = std::mem::take(&mut self.partial);
            let line = if begun.is_empty() {
                &chunk[..end]
            } else {
                begun.extend_from_slice(&chunk[..end]);
                &begun
            };
            if !line.trim_ascii().is_empty() {
                take(event(line, form)?)?;
            }
            chunk = &chunk[end + 1..];
        }
        self.partial.extend_from_slice(chunk);
        if self.partial.len() > MAX_EVENT {
            return Err(Failure::unreachable("a watch event is larger than 64 MiB"));
        }
        Ok(())
    }

    /// Whether the stream so far ends between two events.
    pub fn is_whole(&self) -> bool {
        self.partial.is_empty()
    }
}

fn event(line: &[u8], form: Form<'_>) -> Result<Event, Failure> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(rename = "type")]
        change: Change,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Change {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }
    let garbled = |error: Malformed| Failure::garbled("watch event", error);
    // Nearly all events begin so, and their objects need not be passed over twice.
    let after = |start: &str| line.strip_prefix(start.as_bytes());
    let (change, json) = if let Some(json) = after(r#"{"type":"MODIFIED","object":"#) {
        (Change::Modified, json)
    } else if let Some(json) = after(r#"{"type":"ADDED","object":"#) {
        (Change::Added, json)
    } else {
        let Envelope { change, object } =
            serde_json::from_slice(line).map_err(|error| garbled(error.into()))?;
        (change, object.get().as_bytes())
    };
    let object = || Object::parse(json, form).map_err(garbled);
    Ok(match change {
        Change::Added => Event::Added(object()?),
        Change::Modified => Event::Modified(object()?),
        Change::Deleted => Event::Deleted(object()?),
        Change::Bookmark => Event::Bookmark(object()?.resource_version),
        Change::Error => return Err(Failure::from_status(None, json, None)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: Form<'static> = Form::whole(None);

    #[test]
    fn a_stream_reads_the_same_wherever_it_is_cut() {
        let line = |n| format!(r#"{{"type":"ADDED","object":{{"metadata":{{"name":"é{n}"}}}}}}"#);
        let stream = (0..5).map(|n| line(n) + "\r\n").collect::<String>();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (mut events, mut names) = (Events::default(), String::new());
            for chunk in stream.as_bytes().chunks(random.usize(1..stream.len())) {
                let take = |event| {
                    let Event::Added(object) = event else { panic!("only additions were sent") };
                    names.push_str(object.key.as_str());
                    Ok(())
                };
                events.feed(chunk, FORM, take).unwrap();
            }
            assert_eq!((names.as_str(), events.is_whole()), ("é0é1é2é3é4", true));
        }
    }

    #[test]
    fn an_event_reads_the_same_in_any_order_of_its_fields() {
        let object = r#""object":{"metadata":{"name":"n"},"spec":{}}"#;
        let read = |line: String| match event(line.as_bytes(), FORM) {
            Ok(Event::Modified(object)) => object,
            _ => panic!("{line} is a modification"),
        };
        let first = read(format!(r#"{{"type":"MODIFIED",{object},"more":1}}"#));
        assert!(first == read(format!(r#"{{{object},"type":"MODIFIED"}}"#)));
        assert!(event(br#"{"type":"MODIFIED","object":{"metadata":{}"#, FORM).is_err());
    }

    #[test]
    fn the_start_of_a_page_gives_its_own_token_or_none() {
        let item = r#"{"metadata":{"continue":"other"},"items":[]}"#;
        let early = format!(r#"{{"kind":"L","metadata":{{"continue":"a"}},"items":[{item}]}}"#);
        let late = format!(r#"{{"items":[{item}],"metadata":{{"continue":"a"}}}}"#);
        for (page, last) in [(early, Some("a")), (late, None)] {
            let peek = |length| Page::peek_next(&page.as_bytes()[..length]);
            assert!((0..page.len()).filter_map(peek).all(|next| next == "a"));
            assert_eq!(peek(page.len()).as_deref(), last);
        }
    }

    #[test]
    fn an_error_event_is_a_failure() {
        let line = b"{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n";
        assert!(Events::default().feed(line, FORM, |_| Ok(())).unwrap_err().is_expired());
    }

    #[test]
    fn only_a_list_passes_for_a_list_and_nothing_else_is_quoted() {
        assert!(Page::parse(br#"{"items":null}"#, FORM).is_ok());
        assert!(Page::parse(b"{}", FORM).is_err());
        let failure = Page::parse(br#"{"items":"hunter2"}"#, FORM).err().unwrap();
        assert!(!failure.message.contains("hunter2"));
    }

    #[test]
    fn a_page_reads_the_same_wherever_it_is_cut_and_is_never_held_whole() {
        let mut random = fastrand::Rng::with_seed(5);
        let items = Vec::from_iter((0..40).map(|n| {
            let text = "\"items\":[},".repeat(random.usize(..30_000));
            serde_json::json!({"metadata": {"name": n.to_string()}, "items": [text]}).to_string()
        }));
        let (items, metadata) = (items.join(","), r#""metadata":{"resourceVersion":"7"}"#);
        for (page, is_usual) in [
            (format!(r#"{{{metadata},"items":[{items}]}}"#), true),
            (format!(r#"{{"items":[{items}],{metadata}}}"#), true),
            (format!(r#"{{"x":{{"items":[1]}},"items": [ {items} ],{metadata}}}"#), false),
        ] {
            let (mut reader, mut read, mut held) = (Items::default(), Vec::new(), 0);
            for chunk in page.as_bytes().chunks(random.usize(1000..100_000)) {
                read.extend(reader.feed(chunk, FORM).unwrap());
                held = held.max(reader.rest.len());
            }
            let last = reader.finish(FORM).unwrap();
            read.extend(last.items);
            assert!(read == Page::parse(page.as_bytes(), FORM).unwrap().items && read.len() == 40);
            assert_eq!((&*last.metadata.resource_version, held <= BATCH), ("7", is_usual));

            reader.feed(&page.as_bytes()[..page.len() - 1], FORM).unwrap();
            assert!(reader.finish(FORM).is_err(), "a page that is cut off is no page");
        }
    }
}
