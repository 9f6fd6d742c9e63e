//! What modules wrote, of which only the frame can be read.

use std::io::BufRead;

use super::Source;
use crate::rdb::{DecodeError, Flaw};

/// Reads a module type's id: nine characters of six bits, and then its version.
pub fn type_name(source: &mut Source<impl BufRead>) -> Result<String, DecodeError> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let id = source.number()?;
    Ok((1..=9).map(|place| char::from(ALPHABET[(id >> (64 - 6 * place) & 63) as usize])).collect())
}

/// A module may save state of its own though no key uses it, which should not keep the keys from loading.
pub fn skip_state(source: &mut Source<impl BufRead>) -> Result<(), DecodeError> {
    let name = type_name(source)?;
    loop {
        match source.number()? {
            0 => break,
            1 | 2 => source.skip_numbers(1)?,
            3 => _ = source.take(size_of::<f32>())?,
            4 => _ = source.take(size_of::<f64>())?,
            5 => _ = source.string()?,
            _ => return Err(Flaw::ModuleData.into()),
        }
    }
    tracing::warn!("leaving out the state that the module of '{name}' saved apart from any key");
    Ok(())
}
