//! What users asked for: the config and the policies, checked and parsed. Defaults equal the resources' own.

mod config;
mod drain;
mod lifecycle;
mod policy;
mod scale_down;
mod scale_up;
pub mod schedule;

pub use config::*;
pub use drain::*;
pub use lifecycle::*;
pub use policy::*;
pub use scale_down::*;
pub use scale_up::*;

/// Everything that users declared.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// The config. Where there is none, the defaults in [`Mode::DryRun`].
    pub config: Config,
    /// Every policy, the invalid ones too.
    pub policies: Vec<Policy>,
}
