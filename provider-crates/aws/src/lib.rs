//! AWS Auto Scaling groups for nodetide.

use async_trait::async_trait;
use aws_config::{BehaviorVersion, SdkConfig};
use nodetide_provider::{CloudError, GroupId, GroupReading, GroupSelector, Listing, Name, Operation, Provider, Scope};

/// The Auto Scaling groups of one account, in any number of regions.
pub struct Aws {
    _config: SdkConfig,
}

impl Aws {
    /// Finds credentials and endpoints as the AWS SDK does. It makes no call until first use.
    pub async fn from_env() -> Self {
        Self::new(aws_config::defaults(BehaviorVersion::latest()).region("us-east-1").load().await)
    }

    /// Takes credentials and endpoints from this configuration.
    pub fn new(config: SdkConfig) -> Self {
        Self { _config: config }
    }
}

#[async_trait]
impl Provider for Aws {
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
