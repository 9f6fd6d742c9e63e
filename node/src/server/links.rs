//! Moves the bytes of pub/sub links between their pipes and the engine.

use std::collections::BTreeMap;
use std::mem;

use levee_engine::{BrokenLink, Engine, Link};

use crate::pipe::{LinkEvent, Pipe};

#[derive(Default)]
pub struct Links {
    pipes: BTreeMap<Link, Pipe>,
    is_stirred: bool,
}

impl Links {
    pub fn note(&mut self, event: LinkEvent, engine: &mut Engine) {
        self.is_stirred = true;
        match event {
            LinkEvent::Opened(link, pipe) => {
                self.pipes.insert(link, pipe);
                engine.link_opened(link);
            }
            LinkEvent::Stirred => {}
            LinkEvent::Failed(link) => {
                self.pipes.remove(&link);
                engine.link_closed(link);
            }
        }
    }

    /// Never waits: what a pipe has no room for stays in the engine, which bounds it.
    #[inline]
    pub fn exchange(&mut self, engine: &mut Engine) {
        if !mem::take(&mut self.is_stirred) && !engine.has_link_output() {
            return;
        }
        engine.begin_link_output();
        self.pipes.retain(|&link, pipe| {
            let is_open = exchange_on(link, pipe, engine).unwrap_or_else(|error| {
                tracing::warn!("closing the pub/sub link {link:?}: {error}");
                false
            });
            if !is_open {
                engine.link_closed(link);
            }
            is_open
        });
    }
}

/// Returns whether the link is still open.
fn exchange_on(link: Link, pipe: &mut Pipe, engine: &mut Engine) -> Result<bool, BrokenLink> {
    let is_open = !pipe.incoming.is_closed();
    // Only what is there now, or a busy link would keep the clients waiting.
    for _ in 0..pipe.incoming.len() {
        let Ok(piece) = pipe.incoming.try_recv() else { break };
        engine.link_received(link, &piece)?;
    }
    if let Ok(room) = pipe.outgoing.try_reserve() {
        let output = engine.take_link_output(link)?;
        if !output.is_empty() {
            room.send(output);
        }
    }
    Ok(is_open)
}
