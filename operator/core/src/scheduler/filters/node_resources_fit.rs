//! `NodeResourcesFit`: what the pod requests must be free on the node.

use crate::{
    model::Resources,
    scheduler::failure::{FilterError, FilterFailure, reject},
};

#[inline]
pub fn check<E: FilterError>(requests: &Resources, free: &Resources) -> Result<(), E> {
    if requests.fits_in(free) {
        return Ok(());
    }
    reject(|| {
        let lacking = requests.iter().find(|(resource, requested)| *requested > free.get(resource));
        let (resource, requested) = lacking.unwrap_or_default();
        FilterFailure::Insufficient { resource: resource.into(), requested, free: free.get(resource).max(0) }
    })
}
