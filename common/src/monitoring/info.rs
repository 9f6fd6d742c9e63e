//! The text of `INFO`, and which sections a request asks for.

use std::fmt::Display;

use crate::number::in_units;

#[derive(Default)]
pub struct Report(String);

impl Report {
    pub fn begin_section(&mut self, title: &str) {
        self.0 += &format!("{}# {title}\r\n", if self.0.is_empty() { "" } else { "\r\n" });
    }

    /// A line break, as in a path, becomes a space.
    pub fn add(&mut self, name: impl Display, value: impl Display) {
        self.0 += &format!("{name}:{value}").replace(['\r', '\n'], " ");
        self.0 += "\r\n";
    }

    pub fn add_bytes(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        self.add(format_args!("{name}_human"), in_units(bytes));
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// The arguments of `INFO`.
#[derive(Clone, Copy)]
pub struct Wanted<'a>(pub &'a [&'a [u8]]);

impl Wanted<'_> {
    pub fn includes(self, title: &str) -> bool {
        let names = |name: &str| self.0.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        let is_usual = !matches!(title, "Commandstats" | "Latencystats");
        [title, "all", "everything"].into_iter().any(names)
            || is_usual && (self.0.is_empty() || names("default"))
    }
}
