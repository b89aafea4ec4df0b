//! What was written to a channel, as a tree of places.
//!
//! A call from a handle and the reply of a job each own a place, and write there whenever they
//! run. Reading the tree from left to right gives the order in which the peer must see the bytes.

use nio_loop::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PlaceId(usize);

/// The root. Handlers and handles write here.
pub(super) const BACK: PlaceId = PlaceId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Channel,
    Call,
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    /// It was held while the output was open, and its work has not run.
    Waiting,
    /// It was held behind the end of the output, so it is not in the tree.
    TooLate,
    /// Its work ran, and found the output closed.
    Muted,
    Writing,
}

#[derive(Debug)]
struct Place {
    owner: Owner,
    progress: Progress,
    entries: Vec<Entry>,
}

#[derive(Debug)]
pub(super) enum Entry {
    Bytes(Piece),
    /// The pipeline puts a number before it.
    Message(Piece),
    Flush(ChannelPromise),
    Place(PlaceId),
    End(End),
}

/// Shows only its length, so that a failure can print the whole tree.
pub(super) struct Piece(pub(super) &'static [u8]);

impl std::fmt::Debug for Piece {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.len().fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// On purpose. What was written before this moment still goes out, wherever it is.
    Finish,
    /// On purpose, in a reply. What is behind it is dropped.
    FinishHere,
    /// A failure at the back. It cuts nothing if the output had been finished.
    Reset,
    /// A failure inside a place. What is behind it is dropped.
    Cut,
}

#[derive(Debug)]
pub(super) struct Model {
    places: Vec<Place>,
}

/// What the peer may see, and what it must.
#[derive(Default)]
pub(super) struct Expected {
    /// All the bytes that the channel accepted, in order.
    pub(super) bytes: Vec<u8>,
    /// The peer may see nothing past this offset.
    pub(super) cut_at: Option<usize>,
    /// A peer that reads gets the bytes up to here, unless something outside the model interferes.
    /// `None` means all of them, and a clean end too if the output was finished.
    pub(super) sure_until: Option<usize>,
    /// The first end, from left to right.
    pub(super) end: Option<End>,
    /// A place that belongs to the stream was never filled.
    pub(super) has_hole: bool,
    /// Each with the number of bytes that it vouches for.
    pub(super) flushes: Vec<(usize, ChannelPromise)>,
    messages: u32,
}

impl Default for Model {
    fn default() -> Self {
        let back = Place { owner: Owner::Channel, progress: Progress::Writing, entries: vec![] };
        Self { places: vec![back] }
    }
}

impl Model {
    pub(super) fn add(&mut self, place: PlaceId, entry: Entry) {
        self.places[place.0].entries.push(entry);
    }

    pub(super) fn hold(&mut self, parent: PlaceId, owner: Owner, is_open: bool) -> PlaceId {
        let id = PlaceId(self.places.len());
        let progress = if is_open { Progress::Waiting } else { Progress::TooLate };
        self.places.push(Place { owner, progress, entries: Vec::new() });
        if is_open {
            self.add(parent, Entry::Place(id));
        }
        id
    }

    /// The work of `place` begins, and finds the output open or closed.
    pub(super) fn enter(&mut self, place: PlaceId, is_open: bool) {
        let progress = &mut self.places[place.0].progress;
        match *progress {
            Progress::Waiting if is_open => *progress = Progress::Writing,
            Progress::Waiting => *progress = Progress::Muted,
            Progress::TooLate => assert!(!is_open, "a place behind the end may write"),
            Progress::Muted | Progress::Writing => panic!("the work of a place ran twice"),
        }
    }

    /// The code in `place` closes the channel, or fails it with a clean end.
    pub(super) fn close(&mut self, place: PlaceId, is_open: bool) {
        match self.places[place.0] {
            Place { owner: Owner::Reply, progress: Progress::Writing, .. } => {
                self.add(place, Entry::End(End::FinishHere));
            }
            _ if is_open => self.add(place, Entry::End(End::Finish)),
            _ => {}
        }
    }

    /// The code in `place` resets the channel, or panics.
    pub(super) fn reset(&mut self, place: PlaceId, is_open: bool) {
        match self.places[place.0] {
            Place { owner: Owner::Call | Owner::Reply, progress: Progress::Writing, .. } => {
                self.add(place, Entry::End(End::Cut));
            }
            _ if is_open => self.add(place, Entry::End(End::Reset)),
            _ => {}
        }
    }

    /// A handler that `has_panicked` cannot encode the messages that were waiting for their turn.
    pub(super) fn expected(&self, has_panicked: bool) -> Expected {
        let mut expected = Expected::default();
        self.visit(BACK, has_panicked, &mut expected);
        expected
    }

    /// Whether a place of `owner` has written anything.
    pub(super) fn has_written(&self, owner: Owner) -> bool {
        self.places.iter().any(|place| place.owner == owner && place.has_data())
    }

    pub(super) fn has_written_in_nested_reply(&self) -> bool {
        let replies = self.places.iter().filter(|place| place.owner == Owner::Reply);
        replies
            .flat_map(|reply| &reply.entries)
            .any(|entry| matches!(entry, Entry::Place(inner) if self.places[inner.0].has_data()))
    }

    fn visit(&self, place: PlaceId, has_panicked: bool, expected: &mut Expected) {
        for entry in &self.places[place.0].entries {
            match entry {
                Entry::Bytes(piece) => expected.bytes.extend_from_slice(piece.0),
                Entry::Message(piece) => {
                    if has_panicked {
                        expected.doubt();
                    }
                    expected.bytes.extend_from_slice(&expected.messages.to_be_bytes());
                    expected.bytes.extend_from_slice(piece.0);
                    expected.messages += 1;
                }
                Entry::Flush(promise) => {
                    expected.flushes.push((expected.bytes.len(), promise.clone()));
                }
                Entry::End(end) => expected.note_end(*end),
                Entry::Place(inner) => match self.places[inner.0] {
                    Place { progress: Progress::Writing, .. } => {
                        self.visit(*inner, has_panicked, expected);
                    }
                    _ => expected.note_hole(),
                },
            }
        }
    }
}

impl Place {
    fn has_data(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Bytes(_) | Entry::Message(_)))
    }
}

impl Expected {
    /// The bytes that the peer may see.
    pub(super) fn visible(&self) -> &[u8] {
        &self.bytes[..self.cut_at.unwrap_or(self.bytes.len())]
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.end, Some(End::Finish | End::FinishHere))
    }

    pub(super) fn has_dropped_data(&self) -> bool {
        self.visible().len() < self.bytes.len()
    }

    fn note_end(&mut self, end: End) {
        match end {
            End::Finish => {}
            End::FinishHere => self.cut(),
            End::Reset if self.end.is_some() => self.doubt(),
            End::Reset | End::Cut => {
                self.cut();
                self.doubt();
            }
        }
        self.end.get_or_insert(end);
    }

    fn note_hole(&mut self) {
        // A reply that closes the channel drops the later ones on purpose.
        if self.cut_at.is_none() {
            self.has_hole = true;
            self.cut();
            self.doubt();
        }
    }

    fn cut(&mut self) {
        self.cut_at.get_or_insert(self.bytes.len());
    }

    fn doubt(&mut self) {
        self.sure_until.get_or_insert(self.visible().len());
    }
}
