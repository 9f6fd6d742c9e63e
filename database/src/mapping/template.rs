//! Text with the values of columns in it, such as `shop:{id}`.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    text: String,
    /// Where the mapping file has it.
    pub line: usize,
    /// What comes before the first column.
    pub prefix: String,
    /// Each column, and the text after it.
    pub holes: Vec<(String, String)>,
}

impl Template {
    pub fn parse(text: &str, line: usize) -> Result<Self, &'static str> {
        let mut template = Self { text: text.into(), line, prefix: String::new(), holes: Vec::new() };
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let literal = template.holes.last_mut().map_or(&mut template.prefix, |(_, after)| after);
            rest = match rest.as_bytes() {
                [b'{', b'{', ..] | [b'}', b'}', ..] => {
                    literal.push(first);
                    &rest[2..]
                }
                [b'{', ..] => {
                    let hole = rest[1..].split_once('}').filter(|(name, _)| !name.trim().is_empty());
                    let (name, after) =
                        hole.ok_or("has a '{' without a column: write {column}, or {{ for a brace")?;
                    if literal.is_empty() && !template.holes.is_empty() {
                        return Err(
                            "joins two columns, so different rows could share it: put a ':' between them",
                        );
                    }
                    template.holes.push((name.trim().into(), String::new()));
                    after
                }
                [b'}', ..] => return Err("has a '}' that closes nothing: write }} for a brace"),
                _ => {
                    literal.push(first);
                    &rest[first.len_utf8()..]
                }
            };
        }
        Ok(template)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|(column, _)| &column[..])
    }

    /// Whether the two differ only in their columns.
    pub fn is_like(&self, other: &Self) -> bool {
        self.prefix == other.prefix
            && self.holes.iter().map(|it| &it.1).eq(other.holes.iter().map(|it| &it.1))
    }

    /// Whether some row could have this key. A column may hold anything, unless it is known to be an integer.
    pub fn matches(&self, key: &[u8], is_integer: impl Fn(&str) -> bool) -> bool {
        let Some(key) = key.strip_prefix(self.prefix.as_bytes()) else { return false };
        // The places up to which the key can have matched so far, in order.
        let mut starts = vec![0];
        for (column, after) in &self.holes {
            let mut ends = Vec::new();
            match starts.first() {
                None => return false,
                Some(_) if is_integer(column) => {
                    for &start in &starts {
                        let digits = start + usize::from(key.get(start) == Some(&b'-'));
                        let len = key[digits..].iter().take(20).take_while(|it| it.is_ascii_digit()).count();
                        ends.extend(digits + 1..=digits + len);
                    }
                    ends.sort_unstable();
                    ends.dedup();
                }
                Some(&first) => ends.extend(first..=key.len()),
            }
            ends.retain(|&end| key[end..].starts_with(after.as_bytes()));
            starts = ends.iter().map(|end| end + after.len()).collect();
        }
        starts.last() == Some(&key.len())
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_integer_column_matches_only_integers() {
        let template = Template::parse("shop:{{{id}}}:{name}", 1).unwrap();
        for (key, is_matched) in
            [("shop:{-7}:", true), ("shop:{7}:a}:b", true), ("shop:{x}:a", false), ("shop:{}:a", false)]
        {
            assert_eq!(template.matches(key.as_bytes(), |column| column == "id"), is_matched, "{key}");
        }
    }

    proptest! {
        #[test]
        fn every_key_of_a_row_is_matched(id: i64, count: u64, name in "[-:1a]{0,6}", joint in "[-:1]{1,2}") {
            let template = Template::parse(&format!("k{{name}}{joint}{{id}}{joint}{{count}}"), 1).unwrap();
            let key = format!("k{name}{joint}{id}{joint}{count}");
            prop_assert!(template.matches(key.as_bytes(), |column| column != "name"));
        }
    }
}
