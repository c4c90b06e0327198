//! A headless Firefox, driven over WebDriver.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http::{self, Method, Request};
use crate::process::{Process, geckodriver};
use crate::wait::{eventually, eventually_eq};

/// One window. Dropping it ends the browser.
pub struct Browser {
    /// The session's URL.
    session: String,
    _driver: Process,
}

impl Browser {
    /// Keys for [`Self::press`], as WebDriver writes them.
    pub const TAB: char = '\u{e004}';
    pub const ENTER: char = '\u{e007}';
    pub const ESCAPE: char = '\u{e00c}';

    pub async fn open(url: &str) -> Self {
        let driver = geckodriver().args(["--port", "0", "--websocket-port", "0"]).spawn();
        let address = eventually("geckodriver listens", async || {
            Some(driver.stdout().split_once("Listening on ")?.1.split_once('\n')?.0.to_owned())
        })
        .await;
        let firefox = json!({"args": ["-headless", "-width=1240", "-height=900"]});
        let wanted = json!({"capabilities": {"alwaysMatch": {"moz:firefoxOptions": firefox}}});
        let sessions = format!("http://{address}/session");
        let made = command(Method::POST, &sessions, wanted.to_string()).await;
        let id = made["sessionId"].as_str().expect("a session has an id");
        let browser = Self { session: format!("{sessions}/{id}"), _driver: driver };
        browser.go(url).await;
        browser
    }

    /// Loads `url` afresh, as someone does who was sent it.
    pub async fn go(&self, url: &str) {
        for url in ["about:blank", url] {
            self.post("url", json!({"url": url})).await;
        }
    }

    pub async fn reload(&self) {
        self.post("refresh", json!({})).await;
    }

    pub async fn back(&self) {
        self.post("back", json!({})).await;
    }

    /// Goes on in a new window on the same address, with that many CSS pixels of width. It has no
    /// toolbar, with which it could not be as narrow as a phone.
    pub async fn open_window(&self, width: u32) {
        let url = format!("{}/window/handles", self.session);
        let handles = async || command(Method::GET, &url, String::new()).await;
        let before = handles().await;
        self.run(&format!("void open(location.href, '', 'width={width},height=844')")).await;
        let is_new = |it: &&Value| before.as_array().is_some_and(|before| !before.contains(it));
        let find = async || handles().await.as_array()?.iter().find(is_new).cloned();
        self.post("window", json!({"handle": eventually("the new window", find).await})).await;
        self.wait_for("innerWidth", width).await;
    }

    /// The value of a JavaScript expression in the page.
    pub async fn run(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// Waits until the visible text of the element that a CSS selector finds contains `part`.
    pub async fn wait_for_text(&self, selector: &str, part: &str) {
        let read = format!("document.querySelector({})?.innerText", json!(selector));
        eventually(&format!("{selector} shows {part:?}"), async || {
            let text = self.run(&read).await;
            if text.as_str().is_some_and(|text| text.contains(part)) { Ok(()) } else { Err(text) }
        })
        .await;
    }

    /// Waits until a JavaScript expression has that value.
    pub async fn wait_for(&self, expression: &str, value: impl Into<Value>) {
        eventually_eq(expression, value.into(), async || self.run(expression).await).await;
    }

    /// Waits until a CSS selector finds that many elements.
    pub async fn wait_for_count(&self, selector: &str, count: usize) {
        self.wait_for(&format!("document.querySelectorAll({}).length", json!(selector)), count)
            .await;
    }

    /// Presses a key, wherever the focus is.
    pub async fn press(&self, key: char) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.post(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        )
        .await;
    }

    pub async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.find(selector).await), json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.post(&format!("{}/value", self.find(selector).await), json!({"text": text})).await;
    }

    /// The whole page, as a PNG.
    pub async fn screenshot(&self) -> Vec<u8> {
        let url = format!("{}/moz/screenshot/full", self.session);
        let encoded = command(Method::GET, &url, String::new()).await;
        BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).expect("it comes in Base64")
    }

    /// The element's path in the session, once it is there.
    async fn find(&self, selector: &str) -> String {
        self.wait_for(&format!("document.querySelector({}) !== null", json!(selector)), true).await;
        let found = self.post("element", json!({"using": "css selector", "value": selector})).await;
        let id = found.as_object().and_then(|reference| reference.values().next()?.as_str());
        format!("element/{}", id.expect("a reference holds an id"))
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        command(Method::POST, &format!("{}/{path}", self.session), body.to_string()).await
    }
}

async fn command(method: Method, url: &str, body: String) -> Value {
    let request = Request::builder().method(method).uri(url).body(body).expect("the URL is valid");
    http::send(request).await.ok().unwrap_or_else(|reply| panic!("{url}: {reply:?}"))["value"]
        .take()
}
