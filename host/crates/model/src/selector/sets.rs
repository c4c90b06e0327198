//! Selectors as the sets of objects that they admit. A yes is certain, and a no may be a doubt.

use super::{Requirement, Selector, Test};

impl Selector {
    /// Whether `wider` admits all that this admits.
    pub fn is_within(&self, wider: &Self) -> bool {
        wider.0.iter().all(|wanted| self.implies(wanted))
    }

    /// A narrow selector that admits all that either admits.
    pub fn join(&self, other: &Self) -> Self {
        let common =
            self.0.iter().chain(&other.0).filter(|it| self.implies(it) && other.implies(it));
        let mut requirements = Vec::from_iter(common.cloned());
        for (label, values) in self.anchors() {
            let theirs = other.anchors().find(|(name, _)| *name == label);
            requirements.extend(theirs.map(|(_, theirs)| Requirement {
                label: label.to_owned(),
                test: Test::In(values | theirs),
            }));
        }
        requirements.sort();
        requirements.dedup();
        Self(requirements)
    }

    /// Whether this and `other` between them admit all that `wider` admits.
    pub fn exhausts(&self, other: &Self, wider: &Self) -> bool {
        let beyond = |it: &Self| Vec::from_iter(it.0.iter().filter(|r| !wider.implies(r)).cloned());
        match (&beyond(self)[..], &beyond(other)[..]) {
            ([one], [two]) if one.label == two.label => {
                let leaves_nothing =
                    |one: &Test, two| one.opposite().is_some_and(|it| it.implies(two));
                leaves_nothing(&one.test, &two.test)
            }
            _ => false,
        }
    }

    fn implies(&self, wanted: &Requirement) -> bool {
        self.0.iter().any(|own| own.label == wanted.label && own.test.implies(&wanted.test))
    }
}

impl Test {
    fn implies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::In(values), _) => values.iter().all(|value| wanted.admits(Some(value))),
            (Self::Absent, _) => wanted.admits(None),
            (Self::NotIn(own), Self::NotIn(wanted)) => wanted.is_subset(own),
            (Self::Above(own), Self::Above(wanted)) => own >= wanted,
            (Self::Below(own), Self::Below(wanted)) => own <= wanted,
            (Self::Exists | Self::Above(_) | Self::Below(_), Self::Exists) => true,
            _ => false,
        }
    }

    fn opposite(&self) -> Option<Self> {
        match self {
            Self::In(values) => Some(Self::NotIn(values.clone())),
            Self::NotIn(values) => Some(Self::In(values.clone())),
            Self::Exists => Some(Self::Absent),
            Self::Absent => Some(Self::Exists),
            Self::Above(_) | Self::Below(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selector::Labels;

    fn parsed(text: &str) -> Selector {
        text.parse().unwrap()
    }

    #[test]
    fn usual_selectors_are_recognised() {
        assert!(parsed("app=shop,tier in (a,b)").is_within(&parsed("app,tier!=c")));
        assert!(!parsed("app").is_within(&parsed("app=shop")));
        let (one, two) = (parsed("app=shop,skip!=1"), parsed("app=shop,skip!=2"));
        assert_eq!(one.join(&two), parsed("app=shop"));
        assert!(one.exhausts(&two, &one.join(&two)));
        assert_eq!(parsed("a=1,b=1").join(&parsed("a=2")), parsed("a in (1,2)"));
    }

    #[test]
    fn every_yes_holds_for_every_object() {
        let tests =
            ["?", "!?", "?=1", "?=x", "?!=1", "?!=2", "? in (1,2)", "? notin (1,x)", "?>1", "?<3"];
        let values = [None, Some("1"), Some("2"), Some("3"), Some("x")];
        let objects = Vec::from_iter(values.iter().flat_map(|a| {
            values.map(|b| {
                Labels::from_iter(a.map(|a| ("a", a)).into_iter().chain(b.map(|b| ("b", b))))
            })
        }));
        let mut random = fastrand::Rng::with_seed(14);
        let mut selector = || {
            let parts = (0..random.usize(..3)).map(|_| {
                random.choice(tests).unwrap().replace('?', random.choice(["a", "b"]).unwrap())
            });
            parsed(&Vec::from_iter(parts).join(","))
        };
        let (mut within, mut exhausted) = (0, 0);
        for _ in 0..20_000 {
            let (one, two) = (selector(), selector());
            let join = one.join(&two);
            within += usize::from(one.is_within(&two));
            exhausted += usize::from(one.exhausts(&two, &join));
            assert!(one.is_within(&join) && two.is_within(&join), "{one} | {two}");
            for labels in &objects {
                let [a, b, either] = [&one, &two, &join].map(|it| it.matches(labels));
                assert!(!(one.is_within(&two) && a) || b, "{one} | {two} | {labels:?}");
                assert!(either || !(a || b), "{one} | {two} | {labels:?}");
                assert!(
                    !(one.exhausts(&two, &join) && either) || a || b,
                    "{one} | {two} | {labels:?}"
                );
            }
        }
        assert!(within > 1000 && exhausted > 100, "{within} {exhausted}");
    }
}
