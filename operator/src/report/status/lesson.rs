//! Keeps what real nodes have taught about a group, and gives it back exactly.

use nodetide_core::node_group::{Difference, Learned};
use nodetide_crds::{Instant, LearnedNode};

use super::shape;

pub(super) fn write(learned: &Learned) -> LearnedNode {
    let Learned { node, declared, newest, confirmed, suspected, retest_at, retests } = learned;
    let texts = |differences: &[Difference]| differences.iter().map(Difference::to_string).collect();
    LearnedNode {
        declared: declared.clone(),
        node: shape::write(node),
        newest: newest.map(Instant),
        confirmed: texts(confirmed),
        suspected: texts(suspected),
        retest_at: retest_at.map(Instant),
        retests: *retests,
    }
}

pub(super) fn read(kept: &LearnedNode) -> Option<Learned> {
    let differences = |texts: &[String]| texts.iter().filter_map(|text| Difference::parse(text)).collect();
    Some(Learned {
        node: shape::read(&kept.node)?,
        declared: kept.declared.clone(),
        newest: kept.newest.map(|time| time.0),
        confirmed: differences(&kept.confirmed),
        suspected: differences(&kept.suspected),
        retest_at: kept.retest_at.map(|time| time.0),
        retests: kept.retests,
    })
}
