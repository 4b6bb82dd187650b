//! A bearer token in a file that is rotated, such as a ServiceAccount's.
//!
//! kube can read one too, but it does not trim it as kubectl does, so a line break at its end fails every request.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use http::HeaderValue;
use tokio::time::Instant;
use tracing::warn;

use super::redact::INVALID_IN_HEADER;

/// Kubernetes asks its clients to read the file again at least once a minute.
const READ_EVERY: Duration = Duration::from_secs(50);

pub(super) struct TokenFile {
    path: PathBuf,
    cache: Mutex<Cache>,
}

struct Cache {
    /// The header for the last good token.
    header: HeaderValue,
    /// When the file was last read, with or without success.
    read_at: Instant,
}

impl TokenFile {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let cache = Cache { header: read(&path)?, read_at: Instant::now() };
        Ok(Self { path, cache: Mutex::new(cache) })
    }

    /// The `Authorization` header. If the file has become unusable, the last token is kept, as it may still be good.
    pub(super) fn header(&self) -> HeaderValue {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.read_at.elapsed() >= READ_EVERY {
            cache.read_at = Instant::now();
            match read(&self.path) {
                Ok(header) => cache.header = header,
                Err(error) => warn!(error = format!("{error:#}"), "keeping the last token"),
            }
        }
        cache.header.clone()
    }
}

/// The errors leave out the path, since a token is easily put where its path belongs.
fn read(path: &Path) -> Result<HeaderValue> {
    let text = fs::read_to_string(path).context("cannot read the token file")?;
    ensure!(!text.trim().is_empty(), "the token file is empty");
    bearer_header(text.trim()).context("the token file")
}

/// The `Authorization` header for a token.
pub(super) fn bearer_header(token: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| anyhow!("it {INVALID_IN_HEADER}"))?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rotated_token_is_trimmed_and_an_unusable_one_passed_over() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        fs::write(&path, "first").unwrap();
        let file = TokenFile::open(path.to_path_buf()).unwrap();
        for text in ["second\r\n", "", "two\nlines"] {
            fs::write(&path, text).unwrap();
            tokio::time::advance(READ_EVERY).await;
            assert_eq!(file.header(), "Bearer second");
        }
    }
}
