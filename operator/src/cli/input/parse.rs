//! Turns one stream of bytes into objects: picks the parser, holds it to the limits, and words its errors.

use std::{
    cell::RefCell,
    io::{self, BufReader, Read},
    sync::mpsc::SyncSender,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::{Error as YamlError, NonFiniteFloatPolicy, budget::BudgetBreach};

use super::{
    MAX_ALIASED_VALUES, MAX_ANCHORED_VALUES, MAX_DEPTH, MAX_FILE_BYTES, MAX_OBJECT_BYTES, MAX_OBJECTS,
    tree::{Top, too_deep},
};

/// How much of a file is looked at to tell JSON from YAML that begins like it.
const HEAD_BYTES: u64 = 1 << 20;

/// Where the objects of the stream go, and how much it has held.
#[derive(Default)]
struct Progress {
    sender: Option<SyncSender<Value>>,
    objects: usize,
    bytes: u64,
    bytes_at_last_object: u64,
    /// The limit that ended the stream. Each parser would wrap it in words of its own.
    breach: Option<String>,
}

thread_local! {
    /// serde-saphyr's iterator over documents takes no seed, so this is the only way to a visitor's state.
    /// Each stream has a thread to itself.
    static PROGRESS: RefCell<Progress> = RefCell::default();
}

/// Sends every object in the stream. The error is a cause, without the file's name.
pub(super) fn parse(bytes: impl Read, sender: SyncSender<Value>) -> Result<(), String> {
    PROGRESS.set(Progress { sender: Some(sender), ..Progress::default() });
    let outcome = parse_text(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(Metered(bytes)));
    PROGRESS.take().breach.map_or(outcome, Err)
}

fn parse_text(mut text: impl Read) -> Result<(), String> {
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| error.to_string())?;
    if head.contains(&0) {
        return Err("it is not text: use UTF-8, or UTF-16 with a byte-order mark".into());
    }
    let mut text = head.as_slice().chain(text);
    if is_json(&head) {
        let mut documents = serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter::<Top>();
        // serde_json's own messages are fixed phrases with a position.
        documents.try_for_each(|document| document.map(drop)).map_err(|error| error.to_string())
    } else {
        let mut documents = serde_saphyr::read_with_options::<_, Top>(&mut text, yaml_options());
        documents.try_for_each(|document| document.map(drop).map_err(|error| describe(&error)))
    }
}

/// JSON is YAML too, but its own parser is many times faster, and takes documents with nothing between them.
fn is_json(head: &[u8]) -> bool {
    let mut documents = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    matches!(head.trim_ascii_start().first(), Some(b'{' | b'['))
        && documents.find_map(Result::err).is_none_or(|error| error.is_eof())
}

/// The library's budgets are for one document, and a whole cluster may be one `List`. So those on size give way to
/// our limits on each object.
fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::try_from(MAX_FILE_BYTES).unwrap_or(usize::MAX),
            max_depth: MAX_DEPTH + 1,
            max_aliases: MAX_ALIASED_VALUES,
            max_anchors: MAX_ALIASED_VALUES,
            max_recorded_anchor_events: MAX_ANCHORED_VALUES,
            max_merge_keys: MAX_ALIASED_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        emit_comments: false,
        // As kubectl reads them.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    }
}

/// The library's own wording may quote the file.
fn describe(error: &YamlError) -> String {
    let too_many_aliases = || format!("its aliases stand for more than the limit of {MAX_ALIASED_VALUES} values");
    let cause = match error.without_snippet() {
        YamlError::AliasError { error, .. } => return describe(error),
        YamlError::Message { msg, .. } => msg.clone(),
        YamlError::ExternalMessage { msg, .. } => format!("invalid YAML: {msg}"),
        YamlError::IOError { cause } => cause.to_string(),
        YamlError::InvalidUtf8Input => "it is not UTF-8".into(),
        YamlError::DuplicateMappingKey { .. } => "a key is repeated (is a `---` missing between objects?)".into(),
        YamlError::UnknownAnchor { .. } => "an alias names no anchor".into(),
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        YamlError::Budget { breach: BudgetBreach::RecordedAnchorEvents { .. }, .. } => {
            format!("its anchors hold more than the limit of {MAX_ANCHORED_VALUES} values")
        }
        YamlError::Budget { .. }
        | YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::AliasReplayStackDepthExceeded { .. } => too_many_aliases(),
        _ => "invalid YAML, or a template that has not been rendered".into(),
    };
    match error.location() {
        Some(at) => format!("{cause} at line {} column {}", at.line(), at.column()),
        None => cause,
    }
}

/// Counts an object against the limit, and starts the measure of the next one.
pub(super) fn count_object() -> Result<(), String> {
    PROGRESS.with_borrow_mut(|progress| {
        progress.objects += 1;
        progress.bytes_at_last_object = progress.bytes;
        let within = progress.objects <= MAX_OBJECTS;
        within.then_some(()).ok_or_else(|| format!("it holds more than the limit of {MAX_OBJECTS} objects"))
    })
}

/// Hands an object on. It fails once the reader has stopped listening, which ends the parse.
pub(super) fn send(object: Value) -> Result<(), String> {
    let sent = PROGRESS.with_borrow(|progress| progress.sender.as_ref().is_some_and(|to| to.send(object).is_ok()));
    sent.then_some(()).ok_or_else(|| "reading was stopped".into())
}

pub(super) fn file_too_large() -> String {
    format!("it is larger than the limit of {} GiB", MAX_FILE_BYTES >> 30)
}

pub(super) fn object_too_large() -> String {
    format!("an object is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20)
}

/// Ends a stream, or an object in it, that is too long, before a parser has buffered all of it.
struct Metered<R>(R);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(buffer)?;
        PROGRESS.with_borrow_mut(|progress| {
            progress.bytes += bytes as u64;
            if progress.bytes > MAX_FILE_BYTES {
                progress.breach = Some(file_too_large());
            } else if progress.bytes - progress.bytes_at_last_object > MAX_OBJECT_BYTES as u64 {
                progress.breach = Some(object_too_large());
            }
            progress.breach.clone().map_or(Ok(bytes), |breach| Err(io::Error::other(breach)))
        })
    }
}
