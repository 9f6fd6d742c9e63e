//! One node, over real sockets.

mod clients;
mod config_files;
mod excess;
mod process;
mod rewrite;
mod settings;
mod supervision;
mod traffic;

pub use self::settings::setting;
use crate::support::{Connection, eventually};

#[track_caller]
fn number(connection: &mut Connection, field: &str) -> u64 {
    connection.field("INFO", field).parse().unwrap()
}

#[track_caller]
fn wait_for_number(connection: &mut Connection, field: &str, wanted: u64) {
    eventually(field, || match number(connection, field) {
        found if found == wanted => Ok(()),
        found => Err(found),
    });
}

fn id_of(connection: &mut Connection) -> u64 {
    connection.call("CLIENT ID").trim_matches([':', '\r', '\n']).parse().unwrap()
}

/// One field of a client's line in `CLIENT LIST`.
#[track_caller]
fn client_field(observer: &mut Connection, client: u64, name: &str) -> String {
    let line = observer.call(&format!("CLIENT LIST ID {client}"));
    let value = line.split_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} in {line:?}")).into()
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}
