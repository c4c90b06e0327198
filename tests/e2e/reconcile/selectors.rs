//! Label selectors mean what they mean to the API server.

use berth_tests::http::Method;
use berth_tests::*;

use super::labelled;
use super::script::*;

const NAMES: [&str; 5] = ["a", "n", "example.com/b", "in", "notin"];
const VALUES: [&str; 8] = ["x", "y", "", "1", "07", "12", "in", "notin"];
const NOISE: [&str; 24] = [
    "!",
    "=",
    "==",
    "!=",
    "<",
    ">",
    "(",
    ")",
    ",",
    ",,",
    " ",
    "\t",
    "\n",
    " in ",
    " notin ",
    "-",
    "+",
    "/",
    ".",
    "_",
    "A",
    "é",
    "9999999999999999999",
    "*",
];

/// A valid selector, and half the time a slip or two in it.
fn selector(random: &mut fastrand::Rng) -> String {
    let mut tokens = Vec::new();
    for position in 0..random.usize(1..=2) {
        let name = random.choice(NAMES).unwrap();
        let [one, other] = [0; 2].map(|_| random.choice(VALUES).unwrap());
        tokens.extend((position > 0).then_some(","));
        tokens.extend(match random.u8(..6) {
            0 => vec![random.choice(["", "!"]).unwrap(), name],
            1 | 2 => vec![name, random.choice(["=", "==", "!=", " = "]).unwrap(), one],
            3 => {
                vec![name, random.choice(["<", ">"]).unwrap(), random.choice(["1", "08"]).unwrap()]
            }
            _ => vec![name, random.choice([" in ", " notin"]).unwrap(), "(", one, ",", other, ")"],
        });
    }
    for _ in 0..random.choice([0, 0, 1, 2]).unwrap() {
        let at = random.usize(..tokens.len());
        match random.bool() {
            true => tokens.insert(at + random.usize(..2), random.choice(NOISE).unwrap()),
            false => tokens[at] = "",
        }
    }
    tokens.concat()
}

#[tokio::test]
async fn label_selectors_match_and_are_refused_as_by_the_api_server() {
    let stage = Stage::new().await;
    let mut random = fastrand::Rng::with_seed(7);
    let objects = Vec::from_iter((0..12).map(|n| {
        let labels =
            NAMES.map(|name| random.bool().then(|| (name, random.choice(VALUES).unwrap())));
        labelled(config_map(&format!("m{n}"), json!({})), labels.into_iter().flatten().collect())
    }));
    stage.create_all(objects).await;

    let selectors = Vec::from_iter((0..800).map(|_| selector(&mut random)));
    let (collection, mut theirs) = (stage.collection(MAPS).await, Vec::new());
    for selector in &selectors {
        let encoded = String::from_iter(form_urlencoded::byte_serialize(selector.as_bytes()));
        let reply = stage
            .request(Method::GET, &format!("{collection}?labelSelector={encoded}"), None)
            .await;
        assert!([200, 400].contains(&reply.status), "{reply:?}");
        theirs.push(json!(reply.json()["items"].as_array().map(|items| names(items))));
    }
    let refused = theirs.iter().filter(|names| names.is_null()).count();
    assert!((100..400).contains(&refused), "{refused} were refused");

    let query = json!({"watch": "others", "labelSelector": "${item}"});
    let mut script = Script::new(
        json!([{"do": "cache.list", "each": selectors, "args": query, "mayFail": true}]),
    );
    script = script.controller("primary", Value::Null);
    let host = stage.start(&script).await;
    call(&host, "", 1).await;
    let ours = host.logs_saying("scripted step");
    assert_eq!(ours.len(), selectors.len());
    let mut differences = Vec::new();
    for ((selector, theirs), ours) in selectors.iter().zip(theirs).zip(ours) {
        let ours = &ours["fields"]["result"];
        assert!(ours["ok"] == true || ours["error"]["reason"] == "BadRequest", "{ours}");
        if ours["names"] != theirs {
            differences.push(format!("{selector:?}: {} and not {theirs}", ours["names"]));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
