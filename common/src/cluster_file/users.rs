//! `requirepass` and `users`. They are read as any TOML, as an error about a type would quote the value.

use toml::{Spanned, Value};

use super::Mistake;
use super::syntax::Document;
use crate::acl::{ChannelDefault, PasswordHash, Users, file};

pub(super) fn first_users(document: &Document) -> Result<Users, Mistake> {
    let password = document.requirepass.as_ref().map(|written| {
        let hash = written.get_ref().as_str().and_then(|text| PasswordHash::from_setting(text.as_bytes()));
        hash.ok_or_else(|| {
            at(written, "requirepass is not a password".into(), "write one in quotes, or remove the line")
        })
    });
    let users = document.users.as_ref().map(define).transpose()?;
    Ok(users.unwrap_or_default().requiring(password.transpose()?))
}

fn define(written: &Spanned<Value>) -> Result<Users, Mistake> {
    const REMEDY: &str =
        "write each as for ACL SETUSER, such as users = [\"app on >password ~app:* +@read +@write\"]";
    let texts = written.get_ref().as_array().and_then(|texts| texts.iter().map(Value::as_str).collect());
    let texts: Vec<_> = texts.ok_or_else(|| at(written, "users is not a list of texts".into(), REMEDY))?;
    let blame = |(index, error): (usize, _)| {
        at(written, format!("user {} of the list: {}", index + 1, file::describe(&error)), REMEDY)
    };
    let parse = |(index, text)| file::parse_definition(text).map_err(|error| (index, error));
    let definitions: Vec<_> =
        texts.into_iter().enumerate().map(parse).collect::<Result<_, _>>().map_err(blame)?;
    Users::define(&definitions, ChannelDefault::None, Users::default().default_user()).map_err(blame)
}

fn at(written: &Spanned<Value>, problem: String, remedy: &str) -> Mistake {
    Mistake { offset: written.span().start, problem, remedy: remedy.into() }
}
