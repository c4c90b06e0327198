//! Reading the Prometheus text format.

use std::collections::BTreeMap;

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

/// One series and its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Metrics {
    /// Parses a scrape, which must be well formed.
    pub fn parse(text: String) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let samples = lines
            .map(|line| sample(line).unwrap_or_else(|| panic!("malformed metric line: {line}")))
            .collect();
        Self { text, samples }
    }

    /// The series called `name` that have all of `labels`.
    pub fn series(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let has = |sample: &Sample, (key, value): &(&str, &str)| {
            sample.labels.get(*key).is_some_and(|v| v == value)
        };
        self.samples.iter().filter(|s| s.name == name && labels.iter().all(|l| has(s, l))).collect()
    }

    /// The sum of those series, or `None` if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.series(name, labels).iter().map(|sample| sample.value).reduce(|a, b| a + b)
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = BTreeMap::new();
    if let Some(inner) = rest.strip_prefix('{') {
        rest = inner;
        while !rest.starts_with('}') {
            let (key, quoted) = rest.split_once("=\"")?;
            let mut chars = quoted.chars();
            let mut value = String::new();
            loop {
                value.push(match chars.next()? {
                    '"' => break,
                    '\\' => chars.next().map(|c| if c == 'n' { '\n' } else { c })?,
                    other => other,
                });
            }
            labels.insert(key.to_owned(), value);
            rest = chars.as_str().trim_start_matches(',');
        }
        rest = &rest[1..];
    }
    let value = rest.split_whitespace().next()?.parse().ok()?;
    Some(Sample { name: name.to_owned(), labels, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_summed_by_their_unescaped_labels() {
        let text = "# HELP a\na{x=\"1\",y=\"q\\\"},\\n\"} 2\na{x=\"1\"} 3\nb 4\n# EOF\n";
        let metrics = Metrics::parse(text.into());
        assert_eq!(metrics.sum("a", &[("x", "1")]), Some(5.0));
        assert_eq!(metrics.sum("a", &[("y", "q\"},\n")]), Some(2.0));
        assert_eq!(metrics.sum("b", &[]), Some(4.0));
        assert_eq!(metrics.sum("b", &[("x", "1")]), None);
    }
}
