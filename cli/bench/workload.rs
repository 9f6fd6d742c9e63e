//! What to send next: a template from the mix, and values for its placeholders.

use std::num::NonZeroU32;
use std::ops::Range;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::keys::Keys;
use super::options::Options;
use super::template::{Formats, Kind, NameFormat, Template, Variable};

const MEMBER: Variable = Variable { kind: Kind::Member, label: None };

/// What is known of a request that was just appended to a buffer.
pub struct Rendered {
    pub key: u32,
    pub commands: usize,
    pub routing_word: Range<usize>,
}

pub struct Workload {
    mix: Vec<Template>,
    /// For each template, its weight plus those before it.
    weight_sums: Vec<u64>,
    /// What a cache-aside client sends after a miss.
    refill: Template,
    keys: Keys,
    members: u32,
    numbers: u32,
    rng: Rng,
    values: Vec<u32>,
}

impl Workload {
    pub fn new(options: &Options) -> Result<Self> {
        let mut rng = Rng::with_seed(options.seed);
        let keys = Keys::new(options, rng.fork())?;
        let (members, numbers) = (options.members.get(), options.numbers.get());
        let formats = Formats {
            key: NameFormat::new("key:", options.key_size.into(), keys.highest())
                .context("--key-size is too small")?,
            member: NameFormat::new("mem:", options.member_size.into(), members - 1)
                .context("--member-size is too small")?,
            value: (0..options.value_size).map(|_| rng.alphanumeric() as u8).collect(),
        };
        let mut weight_sum = 0;
        let mut parse = |command: &String| -> Result<_> {
            let (weight, template) = split_weight(command)?;
            weight_sum += u64::from(weight.get());
            Ok((weight_sum, Template::parse(template, &formats)?))
        };
        let (weight_sums, mix): (Vec<_>, Vec<_>) = (options.commands.iter())
            .map(|command| parse(command).with_context(|| format!("cannot use --command {command:?}")))
            .collect::<Result<_>>()?;
        let refill = Template::parse("SET {key} {value}", &formats)?;
        Ok(Self { mix, weight_sums, refill, keys, members, numbers, rng, values: Vec::new() })
    }

    /// How many requests make one pass, unless keys are random.
    pub fn pass_length(&self) -> Option<u64> {
        let sweeps_members =
            self.keys.is_sequential() && self.mix.iter().any(|template| template.variables.contains(&MEMBER));
        Some(self.keys.period()? * if sweeps_members { self.members.into() } else { 1 })
    }

    pub fn upcoming_key(&self) -> u32 {
        self.keys.peek()
    }

    #[inline]
    pub fn render_next(&mut self, out: &mut Vec<u8>) -> Rendered {
        let template = match self.weight_sums[..] {
            [_, .., total] => {
                let point = self.rng.u64(..total);
                &self.mix[self.weight_sums.partition_point(|&sum| sum <= point)]
            }
            _ => &self.mix[0],
        };
        self.values.clear();
        for variable in &template.variables {
            self.values.push(match variable.kind {
                Kind::Key => self.keys.take(),
                Kind::Member if *variable == MEMBER && self.keys.is_sequential() => {
                    (self.keys.round() % u64::from(self.members)) as u32
                }
                Kind::Member => self.rng.u32(..self.members),
                Kind::Number => self.rng.u32(..self.numbers),
            });
        }
        let routing_word = template.render(&self.values, out);
        Rendered { key: self.values[0], commands: template.commands, routing_word }
    }

    pub fn render_refill(&self, key: u32, out: &mut Vec<u8>) {
        self.refill.render(&[key], out);
    }
}

fn split_weight(command: &str) -> Result<(NonZeroU32, &str)> {
    match command.split_once(':') {
        Some((weight, template)) if weight.parse::<f64>().is_ok() => {
            Ok((weight.parse().context("its weight must be a positive integer")?, template))
        }
        _ => Ok((NonZeroU32::MIN, command)),
    }
}
