//! Tells which of a set's VMs differ from what it launches now.
//!
//! Any edit of a set clears `latestModelApplied`, even the cloud controller's change to a load balancer pool. So sizes
//! and images are compared, and the flag decides only where the images cannot be.

use jiff::Timestamp;
use nodetide_provider::Name;

use crate::{
    image::{Image, ImageReference, is_older},
    wire::{ScaleSet, Vm, equals},
};

/// The name of the SKU of a set that has several sizes.
const MIX: &str = "Mix";

/// What a VM was made from.
#[derive(Debug)]
pub struct VmModel {
    size: Option<String>,
    image: Option<Image>,
    created: Option<Timestamp>,
    /// Whether it has the set's latest model, if Azure tells.
    is_latest: Option<bool>,
}

impl VmModel {
    pub fn of(vm: &Vm) -> Self {
        let properties = &vm.properties;
        let is_creating = equals(&properties.provisioning_state, "Creating");
        Self {
            size: vm.size().filter(|size| is_size(size)).map(str::to_owned),
            image: properties.storage_profile.image_reference.as_ref().and_then(ImageReference::image),
            created: properties.created(),
            is_latest: properties.latest_model_applied.map(|is_applied| is_applied || is_creating),
        }
    }
}

/// What a set makes its VMs from.
pub struct SetModel<'a> {
    sizes: Vec<&'a str>,
    image: Option<Image>,
    /// What `latest` stood for when the set's newest VM was created. A gallery would take a call and a role to ask.
    latest_version: Option<&'a str>,
}

impl<'a> SetModel<'a> {
    pub fn new(set: &'a ScaleSet, vms: &'a [VmModel]) -> Self {
        let (image, mut sizes) = (image_of(set), set.machine_types());
        sizes.retain(|size| is_size(size));
        let os_upgrades =
            set.properties.upgrade_policy.as_ref().and_then(|policy| policy.automatic_os_upgrade.as_ref());
        let azure_follows_latest = os_upgrades.is_some_and(|switch| switch.enabled == Some(true));
        let mut latest_version = None;
        if let Some(own) = &image
            && !azure_follows_latest
            && let Some(newest) = vms.iter().filter(|vm| vm.created.is_some()).max_by_key(|vm| vm.created)
            && let Some(its) = &newest.image
            && its.name == own.name
            && its.pinned_version.is_none()
        {
            latest_version = its.exact_version.as_deref();
        }
        Self { sizes, image, latest_version }
    }

    /// How a VM differs, if it is known to.
    pub fn difference(&self, vm: &VmModel) -> Option<String> {
        // Azure's word that a VM is up to date holds, since our read of the set may be older than the VM.
        let may_differ = vm.is_latest != Some(true);
        if let Some(size) = vm.size.as_ref().filter(|_| may_differ && !self.sizes.is_empty())
            && !self.sizes.iter().any(|own| own.eq_ignore_ascii_case(size))
        {
            return Some(format!("its scale set no longer launches {size}"));
        }
        let images = self.image.as_ref().zip(vm.image.as_ref()).filter(|(own, its)| own.source == its.source);
        let Some((own, its)) = images else {
            return (vm.is_latest == Some(false)).then(|| "it does not have its scale set's latest model".to_owned());
        };
        if own.name != its.name {
            return may_differ.then(|| "it runs another image than its scale set launches".to_owned());
        }
        let runs = its.exact_version.as_deref()?;
        let launches = match &own.pinned_version {
            Some(pinned) => Some(pinned.as_str()).filter(|pinned| may_differ && *pinned != runs)?,
            None => self.latest_version.filter(|latest| is_older(runs, latest))?,
        };
        Some(format!("it runs version {runs} of the image, and its scale set launches version {launches}"))
    }
}

/// A text that changes with the set's sizes and image.
pub fn launch_version(set: &ScaleSet) -> Name {
    let mut parts: Vec<String> = set.machine_types().into_iter().map(str::to_lowercase).collect();
    parts.sort();
    if let Some(image) = image_of(set) {
        parts.push(image.name);
        parts.extend(image.pinned_version);
    }
    parts.join(" ").into()
}

fn image_of(set: &ScaleSet) -> Option<Image> {
    set.properties.virtual_machine_profile.as_ref()?.storage_profile.image_reference.image()
}

fn is_size(name: &str) -> bool {
    !name.is_empty() && !name.eq_ignore_ascii_case(MIX)
}
