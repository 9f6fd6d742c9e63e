//! A big value that is sent in pieces, and the writes that may go on meanwhile.
//!
//! The usual writes need not wait, as it can be told what each means for the part that the target has: it names
//! the members that it changes, or works at one end. The deadline is sent last, so any change to that may go on too.

use levee_common::command::{
    BitmapCommand, Command, KeysCommand, ListCommand, SetCommand, SortedSetCommand, Spec, StreamCommand,
    StringCommand,
};
use levee_common::number::parse_integer;

use super::outbox::Records;
use super::pieces::{Progress, Sender};
use super::stream_pieces::Place;
use crate::rdb;
use crate::store::{Entry, Store};

/// Copying a string of this length takes no longer than a piece of a collection does.
const WHOLE_STRING_BYTES: usize = 512 << 10;

pub struct Transit {
    database: usize,
    key: Box<[u8]>,
    progress: Progress,
}

impl Transit {
    /// `None` for a value that is sent whole.
    pub fn of(database: usize, entry: &Entry) -> Option<Self> {
        let progress = is_big(entry).then(|| Progress::start_of(entry))??;
        Some(Self { database, key: entry.key().into(), progress })
    }

    pub fn database(&self) -> usize {
        self.database
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Whether [`follow`](Self::follow) can deal with all the effects that a command may have.
    pub fn can_follow(&self, spec: &Spec) -> bool {
        use {KeysCommand::*, ListCommand::*, SetCommand::*, SortedSetCommand::*, StreamCommand::*};
        match (&self.progress, spec.command) {
            (_, Command::Keys(Expire | ExpireAt | PExpire | PExpireAt | Persist)) => true,
            (Progress::Bytes(_), Command::Bitmap(BitmapCommand::SetBit)) => true,
            (Progress::Bytes(_), Command::String(StringCommand::Append | StringCommand::SetRange)) => true,
            (Progress::Elements(_), Command::List(command)) => matches!(
                command,
                LPush | LPushX | RPush | RPushX | LPop | RPop | BLPop | BRPop | LMPop | BLMPop
            ),
            (Progress::Members { .. }, Command::Hash(_) | Command::Set(SAdd | SRem | SPop)) => true,
            (Progress::Members { .. }, Command::SortedSet(command)) => {
                matches!(command, ZAdd | ZIncrBy | ZRem | ZPopMin | ZPopMax | BZPopMin | BZPopMax)
            }
            // Groups are sent after the entries.
            (Progress::Stream(Place::Entries(_)), Command::Stream(command)) => {
                !matches!(command, SetId | DelEx | AckDel)
            }
            _ => false,
        }
    }

    /// A pop does not name the members that it takes, so they are looked up before it runs.
    pub fn foresee(&mut self, spec: &Spec, request: &[&[u8]], entry: &Entry) {
        use SortedSetCommand::*;
        let (Progress::Members { touched, .. }, Ok(set), Command::SortedSet(command)) =
            (&mut self.progress, entry.sorted_set(), spec.command)
        else {
            return;
        };
        let count =
            request.get(2).filter(|_| matches!(command, ZPopMin | ZPopMax)).and_then(|it| parse_integer(it));
        let count = count.unwrap_or(1).clamp(0, set.len() as i64) as usize;
        let ranks = match command {
            ZPopMin | BZPopMin => 0..count,
            ZPopMax | BZPopMax => set.len() - count..set.len(),
            _ => return,
        };
        touched.extend(set.range(ranks).map(|element| element.member.into()));
    }

    /// Notes an effect that leaves the key there. Returns false if it cannot.
    pub fn follow(&mut self, spec: &Spec, effect: &[&[u8]], out: &mut Records) -> bool {
        if !self.can_follow(spec) {
            return false;
        }
        match (&mut self.progress, spec.command) {
            (_, Command::Keys(_)) => {}
            // Any of the words may be a name, and sending the state of one that is not does no harm.
            (Progress::Members { touched, .. }, _) => {
                touched.extend(effect[2..].iter().map(|&word| word.into()))
            }
            (Progress::Elements(sent), Command::List(ListCommand::LPush | ListCommand::LPushX)) => {
                *sent += effect.len() - 2;
                out.command(self.database, &[&[&b"LPUSH"[..]], &effect[1..]].concat());
            }
            (Progress::Elements(sent), Command::List(ListCommand::LPop)) => {
                let count = effect.get(2).and_then(|count| parse_integer(count)).unwrap_or(1);
                *sent = sent.saturating_sub(count as usize);
                out.command(self.database, effect);
            }
            (
                _,
                Command::Bitmap(_)
                | Command::String(StringCommand::SetRange)
                | Command::Stream(StreamCommand::Del),
            ) => {
                out.command(self.database, effect);
            }
            _ => {}
        }
        true
    }

    /// Makes up for the last write. Returns false if the value is no longer big, and has been sent whole instead.
    pub fn settle(&mut self, store: &Store, out: &mut Records) -> bool {
        let (database, key) = (self.database, &*self.key);
        let found = store.find_stored(database, key);
        let Some(entry) = found.filter(|entry| is_big(entry)) else {
            out.command(database, &[b"DEL", key]);
            found.into_iter().for_each(|entry| out.key(database, entry, store));
            return false;
        };
        let mut sender = Sender { database, key, entry, out };
        match &mut self.progress {
            Progress::Members { touched, .. } => touched.drain(..).for_each(|name| sender.member(&name)),
            Progress::Elements(sent) => *sent = sender.cut_list(*sent),
            Progress::Bytes(_) | Progress::Stream(_) => {}
        }
        true
    }

    /// Returns whether the value is finished.
    pub fn send_piece(&mut self, entry: &Entry, out: &mut Records) -> bool {
        let mut sender = Sender { database: self.database, key: entry.key(), entry, out };
        let is_finished = sender.piece(&mut self.progress);
        if is_finished {
            sender.deadline();
        }
        // The cost of a piece is in its elements, so two in a record would take the target twice as long.
        out.close();
        is_finished
    }
}

fn is_big(entry: &Entry) -> bool {
    match entry.string() {
        Ok(string) => string.len() > WHOLE_STRING_BYTES && entry.freshness().is_none(),
        Err(_) => !rdb::is_quick(entry),
    }
}
