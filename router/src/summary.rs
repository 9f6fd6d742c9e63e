//! The `INFO` of several servers as one.

use levee_common::monitoring::Report;
use levee_common::number::in_units;

type Fields = Vec<(String, String)>;

/// Each with the two fields that it is worked out from.
const RATIOS: [(&str, &str, &str); 5] = [
    ("used_memory_peak_perc", "used_memory", "used_memory_peak"),
    ("allocator_frag_ratio", "allocator_active", "allocator_allocated"),
    ("allocator_rss_ratio", "allocator_resident", "allocator_active"),
    ("rss_overhead_ratio", "used_memory_rss", "allocator_resident"),
    ("mem_fragmentation_ratio", "used_memory_rss", "used_memory"),
];

/// Sections by title, in order.
#[derive(Default)]
pub struct Summary(Vec<(String, Fields)>);

impl Summary {
    pub fn add(&mut self, text: &str) {
        let mut title = "";
        for line in text.lines() {
            if let Some(next) = line.strip_prefix("# ") {
                title = next;
                entry(&mut self.0, title);
            } else if let Some((name, value)) = line.split_once(':') {
                let total = entry(entry(&mut self.0, title), name);
                *total = if total.is_empty() { value.into() } else { combine(title, name, total, value) };
            }
        }
    }

    /// `keeps` is given a section's title and a field's name.
    pub fn retain(&mut self, keeps: impl Fn(&str, &str) -> bool) {
        self.0.iter_mut().for_each(|(title, fields)| fields.retain(|(name, _)| keeps(title, name)));
    }

    /// Puts the fields of `other` first in their sections, in place of any of the same names.
    pub fn overlay(&mut self, other: Self) {
        for (title, fields) in other.0 {
            let section = entry(&mut self.0, &title);
            section.retain(|(name, _)| fields.iter().all(|(other, _)| other != name));
            section.splice(..0, fields);
        }
    }

    pub fn render(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut report = Report::default();
        for (title, fields) in self.0.iter().filter(|(title, _)| is_wanted(title)) {
            report.begin_section(title);
            fields
                .iter()
                .for_each(|(name, value)| report.add(name, derive(name, fields).as_ref().unwrap_or(value)));
        }
        report.into_text()
    }
}

pub fn entry<'a, T: Default>(list: &'a mut Vec<(String, T)>, name: &str) -> &'a mut T {
    let at = list.iter().position(|(listed, _)| listed == name).unwrap_or_else(|| {
        list.push((name.into(), T::default()));
        list.len() - 1
    });
    &mut list[at].1
}

/// The value of a field that follows from others.
fn derive(name: &str, fields: &Fields) -> Option<String> {
    let figure = |wanted: &str| fields.iter().find(|(name, _)| name == wanted)?.1.parse::<usize>().ok();
    if let Some(exact) = name.strip_suffix("_human") {
        return figure(exact).map(in_units);
    }
    let (_, whole, part) = RATIOS.iter().find(|(ratio, ..)| *ratio == name)?;
    let ratio = figure(whole)? as f64 / figure(part)?.max(1) as f64;
    Some(if name.ends_with("_perc") { format!("{:.2}%", 100.0 * ratio) } else { format!("{ratio:.2}") })
}

/// Two servers' values of one field as one.
fn combine(title: &str, name: &str, left: &str, right: &str) -> String {
    if left.contains('=') {
        return combine_lists(left, right);
    }
    let (Ok(a), Ok(b)) = (left.parse::<f64>(), right.parse::<f64>()) else {
        return if right == "err" { right } else { left }.into();
    };
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_extensive = match title {
        "Persistence" => ends_with(&["_size", "_bytes", "_length", "_loaded", "_since_last_save"]),
        _ => !ends_with(&["_max", "_duration_usec", "_input_buffer", "_output_buffer"]),
    };
    let total = match name {
        "connected_slaves" | "rdb_last_save_time" => a.min(b),
        _ if is_extensive => a + b,
        _ => a.max(b),
    };
    like(left, total)
}

/// Lists such as `keys=2,expires=1,avg_ttl=50`.
fn combine_lists(left: &str, right: &str) -> String {
    let figures = |list: &str, name: &str| -> Option<f64> {
        list.split(',').find_map(|item| item.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
    };
    let items = left.split(',').filter_map(|item| item.split_once('=')).map(|(name, text)| {
        let weight = (name == "avg_ttl").then_some("expires");
        let weight_in = |list| weight.and_then(|weight| figures(list, weight));
        match (figures(left, name).zip(figures(right, name)), weight_in(left).zip(weight_in(right))) {
            (Some((a, b)), Some((m, n))) => {
                format!("{name}={}", like(text, (a * m + b * n) / (m + n).max(1.0)))
            }
            (Some((a, b)), None) => format!("{name}={}", like(text, a + b)),
            (None, _) => format!("{name}={text}"),
        }
    });
    Vec::from_iter(items).join(",")
}

/// A number with as many decimals as `model`.
fn like(model: &str, number: f64) -> String {
    format!("{number:.*}", model.split_once('.').map_or(0, |(_, decimals)| decimals.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_reports_add_up() {
        let shard = |memory: u32, peak: u32, status: &str, keyspace: &str| {
            format!(
                "# Memory\r\nused_memory:{memory}\r\nused_memory_human:{}\r\nused_memory_peak:{peak}\r\n\
                 used_memory_peak_perc:{}.00%\r\n\r\n# Persistence\r\naof_enabled:1\r\n\
                 aof_last_write_status:{status}\r\n\r\n# Keyspace\r\ndb0:{keyspace}\r\n",
                in_units(memory as usize),
                100 * memory / peak,
            )
        };
        let mut summary = Summary::default();
        summary.add(&shard(1024, 2048, "ok", "keys=5,expires=1,avg_ttl=100"));
        summary.add(&shard(2048, 2048, "err", "keys=7,expires=3,avg_ttl=500"));
        assert_eq!(summary.render(|_| true), shard(3072, 4096, "err", "keys=12,expires=4,avg_ttl=400"));
    }
}
