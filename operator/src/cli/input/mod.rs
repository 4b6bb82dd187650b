//! The one place that reads users' files: paths in, [`Document`]s out, one at a time.
//!
//! A file is YAML or JSON, in UTF-8 or in UTF-16 with a byte-order mark. Lists are handed on item by item while they
//! are read, so memory follows the largest object and not the file. A file may hold Secrets, so no error quotes it.

mod document;
mod parse;
mod tree;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};
pub(crate) use document::Document;
use walkdir::{DirEntry, WalkDir};

/// The largest file. `kubectl get pods -A -o json` prints 2 to 4 GiB for 150,000 pods.
const MAX_FILE_BYTES: u64 = 8 << 30;
/// The largest object, in the file and with its aliases expanded. etcd stores none above 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 32 << 20;
/// The most objects in one file.
const MAX_OBJECTS: usize = 2_000_000;
/// The deepest nesting. Parsing recurses, and the deepest CRDs in common use reach about 40.
const MAX_DEPTH: usize = 100;
/// The most values that the aliases of one YAML document may stand for.
const MAX_ALIASED_VALUES: usize = 1_000_000;
/// The most values that its anchors may hold. Aliases within anchors multiply, and this stops that early.
const MAX_ANCHORED_VALUES: usize = 100_000;

/// Objects that the parser may be ahead by.
const BACKLOG: usize = 64;
/// Enough for [`MAX_DEPTH`] in a debug build. Only the part that is used takes memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// Hands on every document in these files and directories, in order, and stops at the first error. `-` is standard
/// input. The items of a list come one by one, each with its kind; a document with no kind comes as it is.
pub(crate) fn read(paths: &[PathBuf], mut each: impl FnMut(Document) -> Result<()>) -> Result<()> {
    let is_stdin = |path: &Path| path == Path::new("-");
    ensure!(paths.iter().filter(|path| is_stdin(path)).count() <= 1, "standard input can only be read once");
    for path in paths {
        if is_stdin(path) {
            read_stream("standard input", io::stdin(), &mut each)?;
        } else if path.is_dir() {
            files_in(path)?.iter().try_for_each(|file| read_file(file, &mut each))?;
        } else {
            read_file(path, &mut each)?;
        }
    }
    Ok(())
}

/// The YAML and JSON files under a directory, by name, without hidden ones.
fn files_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.with_context(|| format!("cannot read {}", directory.display()))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file() && ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it)) {
            files.push(entry.into_path());
        }
    }
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", directory.display());
    Ok(files)
}

fn read_file(path: &Path, each: &mut dyn FnMut(Document) -> Result<()>) -> Result<()> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let bytes = file.metadata().map_or(0, |metadata| metadata.len());
    ensure!(bytes <= MAX_FILE_BYTES, "{name}: {}", parse::file_too_large());
    read_stream(&name, file, each)
}

/// Parses on a thread of its own, so that a large file is parsed and used side by side.
fn read_stream(name: &str, bytes: impl Read + Send, each: &mut dyn FnMut(Document) -> Result<()>) -> Result<()> {
    let file: Arc<str> = name.into();
    thread::scope(|scope| {
        let (sender, values) = mpsc::sync_channel(BACKLOG);
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parser = parser.spawn_scoped(scope, || parse::parse(bytes, sender)).context("cannot start a thread")?;
        for (number, value) in (1..).zip(values) {
            each(Document { file: file.clone(), number, value })?;
        }
        let outcome = parser.join().unwrap_or_else(|_| Err("the parser panicked; this is a bug".into()));
        outcome.map_err(|cause| anyhow!("{name}: {cause}"))
    })
}
