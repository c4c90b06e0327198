//! RBAC policy rules: what they allow, what they lack, and their shortest form.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

/// The most combinations of group, resource, verb and name in one list of rules.
pub const MAX_RIGHTS: usize = 10_000;

const ANY: &str = "*";

/// An RBAC `PolicyRule` for resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// `""` is the core group.
    pub api_groups: Vec<String>,
    /// Plural names, each with an optional subresource: `pods`, `pods/status`, `*/scale`.
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
    /// Empty means every name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
}

/// Why a list of rules was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{field} is empty, so the rule allows nothing; fill it in or remove the rule")]
    Empty { index: usize, field: &'static str },
    #[error("more than {MAX_RIGHTS} combinations of group, resource, verb and name")]
    TooWide,
}

/// One cell of a rule's cross product. Its parts may be wildcards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Right<'a> {
    group: &'a str,
    resource: &'a str,
    verb: &'a str,
    name: Option<&'a str>,
}

impl Rule {
    /// For every name of one resource.
    pub fn new(group: &str, resource: &str, verbs: &[&str]) -> Self {
        Self {
            api_groups: vec![group.into()],
            resources: vec![resource.into()],
            verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
            resource_names: Vec::new(),
        }
    }

    /// Whether RBAC would let this rule make the request.
    ///
    /// `resource` is `pods` or `pods/status`. A request without a name, such as a list, is never
    /// allowed by a rule that has `resourceNames`.
    pub fn allows(&self, group: &str, resource: &str, verb: &str, name: Option<&str>) -> bool {
        let holds = |list: &[String], wanted: &str| list.iter().any(|it| it == ANY || it == wanted);
        let any_parent = |(_, subresource)| {
            self.resources.iter().any(|it| it.strip_prefix("*/") == Some(subresource))
        };
        holds(&self.api_groups, group)
            && holds(&self.verbs, verb)
            && (holds(&self.resources, resource)
                || resource.split_once('/').is_some_and(any_parent))
            && (self.resource_names.is_empty()
                || name.is_some_and(|name| self.resource_names.iter().any(|it| it == name)))
    }

    fn rights(&self) -> Vec<Right<'_>> {
        let mut names: Vec<_> = self.resource_names.iter().map(|it| Some(it.as_str())).collect();
        if names.is_empty() {
            names.push(None);
        }
        let mut rights = Vec::new();
        for group in &self.api_groups {
            for resource in &self.resources {
                for verb in &self.verbs {
                    rights.extend(names.iter().map(|&name| Right { group, resource, verb, name }));
                }
            }
        }
        rights
    }

    fn lists(&self) -> [(&'static str, &[String]); 4] {
        [
            ("apiGroups", &self.api_groups),
            ("resources", &self.resources),
            ("verbs", &self.verbs),
            ("resourceNames", &self.resource_names),
        ]
    }
}

/// One line of YAML that can be pasted into `allow.rules`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self
            .lists()
            .into_iter()
            .filter(|(field, list)| *field != "resourceNames" || !list.is_empty())
            .map(|(field, list)| {
                let items: Vec<_> = list.iter().map(|item| scalar(item)).collect();
                format!("{field}: [{}]", items.join(", "))
            })
            .collect();
        write!(f, "{{{}}}", fields.join(", "))
    }
}

impl Right<'_> {
    /// Whether `rights` has another member that allows all that this one does.
    fn is_implied(&self, rights: &BTreeSet<Right<'_>>) -> bool {
        let any_parent = self.resource.split_once('/').map(|(_, sub)| format!("*/{sub}"));
        let resources = [self.resource, ANY, any_parent.as_deref().unwrap_or(ANY)];
        [self.group, ANY].into_iter().any(|group| {
            resources.into_iter().any(|resource| {
                [self.verb, ANY].into_iter().any(|verb| {
                    [self.name, None].into_iter().any(|name| {
                        let wider = Right { group, resource, verb, name };
                        wider != *self && rights.contains(&wider)
                    })
                })
            })
        })
    }
}

/// Checks rules from outside. [`missing`] and [`compact`] expand rules into their cross product,
/// which this bounds.
pub fn check(rules: &[Rule]) -> Result<(), Error> {
    let mut rights: usize = 0;
    for (index, rule) in rules.iter().enumerate() {
        let lists = rule.lists();
        if let Some(&(field, _)) = lists[..3].iter().find(|(_, list)| list.is_empty()) {
            return Err(Error::Empty { index, field });
        }
        let width = lists.iter().map(|(_, list)| list.len().max(1)).fold(1, usize::saturating_mul);
        rights = rights.saturating_add(width);
    }
    if rights > MAX_RIGHTS { Err(Error::TooWide) } else { Ok(()) }
}

/// The part of `wanted` that `granted` does not allow, compacted. A wanted wildcard needs a
/// granted one.
pub fn missing(wanted: &[Rule], granted: &[Rule]) -> Vec<Rule> {
    let granted: BTreeSet<_> = granted.iter().flat_map(Rule::rights).collect();
    let wanted = wanted.iter().flat_map(Rule::rights);
    assemble(&wanted.filter(|it| !granted.contains(it) && !it.is_implied(&granted)).collect())
}

/// Sorted, merged rules that allow exactly what `rules` do.
pub fn compact(rules: &[Rule]) -> Vec<Rule> {
    assemble(&rules.iter().flat_map(Rule::rights).collect())
}

fn assemble(rights: &BTreeSet<Right<'_>>) -> Vec<Rule> {
    let single = |right: &Right<'_>| Rule {
        api_groups: vec![right.group.into()],
        resources: vec![right.resource.into()],
        verbs: vec![right.verb.into()],
        resource_names: right.name.into_iter().map(Into::into).collect(),
    };
    let rules = rights.iter().filter(|right| !right.is_implied(rights)).map(single).collect();
    // No right is implied by another, so a rule for some names never has a twin for all names.
    let rules = merge(rules, |rule| &mut rule.verbs);
    let rules = merge(rules, |rule| &mut rule.resource_names);
    let rules = merge(rules, |rule| &mut rule.resources);
    let mut rules = merge(rules, |rule| &mut rule.api_groups);
    rules.sort();
    rules
}

/// Joins the rules that differ only in one list.
fn merge(rules: Vec<Rule>, list: fn(&mut Rule) -> &mut Vec<String>) -> Vec<Rule> {
    let mut joined: BTreeMap<Rule, BTreeSet<String>> = BTreeMap::new();
    for mut rule in rules {
        let items = std::mem::take(list(&mut rule));
        joined.entry(rule).or_default().extend(items);
    }
    let refill = |(mut rule, items): (Rule, BTreeSet<String>)| {
        list(&mut rule).extend(items);
        rule
    };
    joined.into_iter().map(refill).collect()
}

/// Quotes and escapes `text` unless YAML reads it as that string anyway.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '/' | '-'))
        && !KEYWORDS.contains(&text);
    if is_plain {
        return text.into();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(groups: &str, resources: &str, verbs: &str, names: &str) -> Rule {
        let list = |text: &str| text.split(',').map(String::from).collect();
        Rule {
            api_groups: list(groups),
            resources: list(resources),
            verbs: list(verbs),
            resource_names: names.split_terminator(',').map(String::from).collect(),
        }
    }

    #[test]
    fn a_resource_does_not_include_its_subresources() {
        assert!(rule("", "pods", "get", "").allows("", "pods", "get", Some("a")));
        assert!(!rule("", "pods", "get", "").allows("", "pods/log", "get", Some("a")));
        assert!(!rule("", "pods/log", "get", "").allows("", "pods", "get", Some("a")));
        assert!(!rule("", "pods", "get", "").allows("apps", "pods", "get", None));
        assert!(!rule("", "pods", "get", "").allows("", "pods", "list", None));
    }

    #[test]
    fn wildcards_are_those_of_rbac() {
        assert!(rule("*", "*", "*", "").allows("apps", "deployments/scale", "patch", None));
        assert!(rule("", "*/status", "get", "").allows("", "pods/status", "get", None));
        assert!(!rule("", "*/status", "get", "").allows("", "pods", "get", None));
        assert!(!rule("", "pods/*", "get", "").allows("", "pods/status", "get", None));
        assert!(!rule("", "pods", "get", "*").allows("", "pods", "get", Some("a")));
    }

    #[test]
    fn a_rule_with_names_needs_one_of_them() {
        let named = rule("", "secrets", "*", "a");
        assert!(named.allows("", "secrets", "get", Some("a")));
        assert!(!named.allows("", "secrets", "get", Some("b")));
        assert!(!named.allows("", "secrets", "list", None));
    }

    #[test]
    fn missing_leaves_only_what_is_not_granted() {
        let wanted = [rule("", "pods,secrets", "get,list", "")];
        let granted = [rule("", "*", "get", ""), rule("", "pods", "list", "")];
        assert_eq!(missing(&wanted, &granted), [rule("", "secrets", "list", "")]);
        assert_eq!(missing(&[rule("", "pods", "*", "")], &wanted), [rule("", "pods", "*", "")]);
        assert_eq!(missing(&wanted, &wanted), []);
    }

    #[test]
    fn compact_merges_sorts_and_drops_what_is_implied() {
        let rules = [
            rule("apps", "deployments", "*", ""),
            rule("apps", "deployments", "get", ""),
            rule("", "secrets", "list,get", ""),
            rule("", "pods", "list", ""),
            rule("", "pods", "get", ""),
            rule("", "pods", "get", "a"),
        ];
        let expected = [rule("", "pods,secrets", "get,list", ""), rules[0].clone()];
        assert_eq!(compact(&rules), expected);
    }

    #[test]
    fn compact_keeps_the_rights_and_missing_completes_them() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut some_rules = || -> Vec<Rule> {
            let mut pick = |from: &[&str]| {
                let items = (0..random.usize(1..3)).map(|_| from[random.usize(..from.len())]);
                items.collect::<Vec<_>>().join(",")
            };
            let resources = ["pods", "jobs", "pods/status", "*/status", "*"];
            let mut one = || {
                let (groups, verbs) = (pick(&["", "apps", "*"]), pick(&["get", "list", "*"]));
                rule(&groups, &pick(&resources), &verbs, pick(&["", "a", "b"]).trim_matches(','))
            };
            vec![one(), one(), one()]
        };
        let requests = [
            rule(",apps,x", "pods,jobs,pods/status,x/status,x", "get,list,x", ""),
            rule(",apps,x", "pods,jobs,pods/status,x/status,x", "get,list,x", "a,b,x"),
        ];
        for _ in 0..200 {
            let (wanted, granted) = (some_rules(), some_rules());
            let (short, lacking) = (compact(&wanted), missing(&wanted, &granted));
            assert_eq!(compact(&short), short);
            for it in requests.iter().flat_map(Rule::rights) {
                let by = |rules: &[Rule]| {
                    rules.iter().any(|rule| rule.allows(it.group, it.resource, it.verb, it.name))
                };
                assert_eq!(by(&short), by(&wanted), "{wanted:?}");
                assert!(!by(&wanted) || by(&granted) || by(&lacking), "{wanted:?} {granted:?}");
                assert!(!by(&lacking) || by(&wanted), "{wanted:?} {granted:?}");
            }
        }
    }

    #[test]
    fn a_displayed_rule_reads_back() {
        assert_eq!(
            rule("", "pods/status", "*", "").to_string(),
            r#"{apiGroups: [""], resources: [pods/status], verbs: ["*"]}"#
        );
        let odd = rule("a.io", "*/scale", "get", "no,null,123,a: b,\"]\n\u{1b}é");
        assert!(odd.to_string().chars().all(|c| matches!(c, ' '..='~')));
        assert_eq!(serde_saphyr::from_str::<Rule>(&odd.to_string()).unwrap(), odd);
    }

    #[test]
    fn empty_and_enormous_rules_are_refused() {
        let no_verbs = Rule { verbs: Vec::new(), ..rule("", "pods", "", "") };
        assert_eq!(check(&[no_verbs]), Err(Error::Empty { index: 0, field: "verbs" }));
        let many = ",".repeat(100);
        assert_eq!(check(&[rule(&many, &many, "get", "")]), Err(Error::TooWide));
        assert_eq!(check(&[rule(&many, "pods", "get", "")]), Ok(()));
    }
}
