//! What modules wrote, of which only the frame can be read.

use std::io::BufRead;

use super::Source;
use crate::rdb::format::{ModuleId, field_tag};
use crate::rdb::{DecodeError, Flaw};

/// A module may save state of its own though no key uses it, which should not keep the keys from loading.
pub fn skip_state(source: &mut Source<impl BufRead>) -> Result<(), DecodeError> {
    let name = ModuleId(source.number()?).name();
    loop {
        match source.number()? {
            field_tag::END => break,
            field_tag::SIGNED | field_tag::UNSIGNED => source.skip_numbers(1)?,
            field_tag::FLOAT => _ = source.take(size_of::<f32>())?,
            field_tag::DOUBLE => _ = source.take(size_of::<f64>())?,
            field_tag::STRING => _ = source.string()?,
            _ => return Err(Flaw::ModuleData.into()),
        }
    }
    tracing::warn!("leaving out the state that the module of '{name}' saved apart from any key");
    Ok(())
}
