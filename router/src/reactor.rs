//! One thread's event loop.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use levee_common::pulse::Pulse;
use mio::{Events, Poll, Token};

use crate::client::ClientId;
use crate::crew::Letter;
use crate::links::LinkId;
use crate::tasks::Executor;
use crate::worker::Worker;

pub const TICK: Duration = Duration::from_millis(100);
const READ_SIZE: usize = 64 << 10;

pub const MAIL: Token = Token(usize::MAX);
// A client's token is its id.
const FIRST_LINK: usize = 1 << 31;

pub fn token_of(link: LinkId) -> Token {
    Token(FIRST_LINK + link.0)
}

pub fn run(mut poll: Poll, letters: &Receiver<Letter>, worker: Worker) -> io::Result<Infallible> {
    let shared = Rc::new(RefCell::new(worker));
    let mut executor = Executor::new(Rc::clone(&shared));
    let mut events = Events::with_capacity(1024);
    // Every socket reads into this, and keeps only what it could not use at once.
    let mut space = vec![0; READ_SIZE];
    let mut now = Instant::now();
    let mut next_tick = now + TICK;
    let pulse = Pulse::start();
    loop {
        let wake_at = if executor.is_due() { now } else { shared.borrow().next_deadline(now, next_tick) };
        match poll.poll(&mut events, Some(wake_at.saturating_duration_since(now))) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => now = Instant::now(),
        }
        {
            let worker = &mut *shared.borrow_mut();
            worker.dispatcher.now = now;
            let mut has_mail = false;
            for event in &events {
                match event.token() {
                    MAIL => has_mail = true,
                    Token(token @ FIRST_LINK..) => {
                        worker.dispatcher.links.note(LinkId(token - FIRST_LINK), event)
                    }
                    Token(token) => worker.clients.note(ClientId(token as u32), event),
                }
            }
            // Replies first: a new layout may give up on the link that holds them.
            worker.receive(&mut space);
            if has_mail {
                letters.try_iter().for_each(|letter| letter(worker));
                worker.admit_arrivals(poll.registry());
            }
            if now >= next_tick {
                next_tick = now + TICK;
                pulse.beat();
                worker.tick();
            }
            worker.keep_time();
        }
        executor.run();
        shared.borrow_mut().read_requests(&mut space);
        executor.run();
        shared.borrow_mut().write(poll.registry());
    }
}
