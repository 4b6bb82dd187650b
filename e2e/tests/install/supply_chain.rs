//! What can be checked offline of the dependencies and the release workflow.

use anyhow::Result;
use nodetide_e2e::tools::Tool;

use crate::run;

const CARGO_DENY: Tool = Tool { program: "cargo-deny", package: "cargo-deny" };
const ACTIONLINT: Tool = Tool { program: "actionlint", package: "actionlint" };

#[test]
fn dependencies_have_known_licences_and_sources() -> Result<()> {
    run(CARGO_DENY.command()?.args(["--locked", "check", "licenses", "bans", "sources"])).map(drop)
}

#[test]
fn the_release_workflow_is_well_formed() -> Result<()> {
    run(ACTIONLINT.command()?.arg(".github/workflows/release.yaml")).map(drop)
}
