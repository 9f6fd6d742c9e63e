//! Prometheus's text format.

use std::fmt::Write;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its name ends in `_total`.
    Counter,
    Gauge,
    Histogram,
}

/// A page of metrics. Every name gets the prefix `levee_`.
#[derive(Clone, Default)]
pub struct Exposition(String);

/// The series of one name. Without any, it leaves no trace.
pub struct Family<'a> {
    page: &'a mut String,
    name: &'a str,
    heading: Option<(Kind, &'a str)>,
}

impl Exposition {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.family(name, Kind::Gauge, help).add(&[], value);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: f64) {
        self.family(name, Kind::Counter, help).add(&[], value);
    }

    pub fn family<'a>(&'a mut self, name: &'a str, kind: Kind, help: &'a str) -> Family<'a> {
        Family { page: &mut self.0, name, heading: Some((kind, help)) }
    }
}

impl Family<'_> {
    pub fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        self.add_part("", labels, value);
    }

    /// A histogram's `_bucket`, `_sum` or `_count`.
    pub(crate) fn add_part(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let Self { page, name, .. } = self;
        if let Some((kind, help)) = self.heading.take() {
            let kind = match kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
                Kind::Histogram => "histogram",
            };
            _ = writeln!(page, "# HELP levee_{name} {}\n# TYPE levee_{name} {kind}", escape(help));
        }
        let labels =
            labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text).replace('"', "\\\"")));
        _ = match Vec::from_iter(labels).join(",") {
            labels if labels.is_empty() => writeln!(page, "levee_{name}{suffix} {value}"),
            labels => writeln!(page, "levee_{name}{suffix}{{{labels}}} {value}"),
        };
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n")
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_and_help_are_escaped_and_an_empty_family_is_left_out() {
        let mut page = Exposition::default();
        page.family("unused", Kind::Gauge, "Nothing");
        page.family("rows_total", Kind::Counter, "A \"b\"\\\nc")
            .add(&[("table", "x\"\\\ny"), ("db", "")], 1.5);
        let wanted = r#"# HELP levee_rows_total A "b"\\\nc
# TYPE levee_rows_total counter
levee_rows_total{table="x\"\\\ny",db=""} 1.5
"#;
        assert_eq!(page.text(), wanted);
    }
}
