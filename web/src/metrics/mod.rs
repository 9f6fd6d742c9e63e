//! `/metrics`: this process alone, so that a sum over all processes counts nothing twice.

mod cluster;
mod fields;
mod lists;

use levee_common::handshake::LEVEE_VERSION;

use crate::reading::Reading;
use crate::subject::{Part, Process, in_time};
use crate::{Exposition, Kind};

/// Those for which a router need not wait for the nodes.
const ROUTER_SECTIONS: &[&str] = &["server", "clients", "router"];

pub(crate) async fn gather(process: &Process) -> Exposition {
    let read = in_time(async {
        let mut client = process.connect().await?;
        match process.is_router() {
            true => Reading::of_sections(&mut client, ROUTER_SECTIONS).await,
            false => Reading::of_node(&mut client).await,
        }
    });
    let (reading, status) = tokio::join!(read, process.status());
    let mut page = Exposition::default();
    let mode = match process.part {
        Part::Standalone => "standalone",
        Part::Member(_) => "member",
        Part::Router(_) => "router",
    };
    page.family("build_info", Kind::Gauge, "Always 1; its labels say what the process is")
        .add(&[("version", LEVEE_VERSION), ("mode", mode), ("name", &process.name)], 1.0);
    page.gauge(
        "up",
        "Whether the process answered INFO. If not, most series are missing",
        reading.is_ok().into(),
    );
    if let Ok(reading) = &reading {
        describe(reading, &mut page);
    }
    if let Some(status) = &status {
        cluster::member(status, &mut page);
    }
    if let Some(topology) = process.routed_by() {
        cluster::router(&topology, &mut page);
    }
    page
}

pub fn describe(reading: &Reading, page: &mut Exposition) {
    fields::describe(reading, page);
    lists::describe(reading, page);
}
