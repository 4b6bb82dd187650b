//! Azure scale sets for nodetide.

use async_trait::async_trait;
use nodetide_provider::{CloudError, GroupId, GroupReading, GroupSelector, Listing, Name, Operation, Provider, Scope};

/// The scale sets that one identity can reach.
pub struct Azure {}

impl Azure {
    /// Takes its settings from the process's environment. It makes no call and cannot fail before its first use.
    pub fn from_env() -> Self {
        Self::from_vars(std::iter::empty::<(String, String)>())
    }

    /// Like [`Self::from_env`], with these variables in place of the process's.
    pub fn from_vars<K: Into<String>, V: Into<String>>(_: impl IntoIterator<Item = (K, V)>) -> Self {
        Self {}
    }
}

#[async_trait]
impl Provider for Azure {
    async fn list(&self, _: &Scope, _: &[GroupSelector]) -> Result<Listing, CloudError> {
        todo!()
    }

    async fn read(&self, _: &GroupId) -> Result<GroupReading, CloudError> {
        todo!()
    }

    async fn resize(&self, _: &GroupId, _: u32, _: Option<&str>) -> Result<Option<Operation>, CloudError> {
        todo!()
    }

    async fn remove(&self, _: &GroupId, _: &[Name], _: bool) -> Result<Option<Operation>, CloudError> {
        todo!()
    }

    async fn protect(&self, _: &GroupId, _: &[Name], _: bool) -> Result<(), CloudError> {
        todo!()
    }

    async fn follow(&self, _: &GroupId, _: &Operation) -> Result<(), CloudError> {
        todo!()
    }
}
