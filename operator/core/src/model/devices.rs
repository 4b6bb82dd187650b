//! Tells GPUs and other accelerators from the other extended resources.
//!
//! Nothing in the API says what an extended resource is, so this goes by the names that device plug-ins use. Most
//! are not accelerators: network interfaces, attachable volumes, huge pages, `/dev/kvm` and `/dev/fuse` come with
//! ordinary nodes. So a name that is not recognised is taken to be none.

use super::{Name, Resources};

/// How the names of accelerators begin that do not have `gpu` in them.
const ACCELERATOR_PREFIXES: [&str; 8] = [
    // These two also name a GPU after its partition or its model, as in `nvidia.com/mig-1g.5gb`.
    "nvidia.com/",
    "amd.com/",
    "aws.amazon.com/neuron",
    "google.com/tpu",
    "habana.ai/",
    "huawei.com/Ascend",
    "microsoft.com/directx",
    "xilinx.com/fpga",
];

/// Parts of the names that the same vendors give to network adapters, and to what only a monitoring agent requests.
const NOT_ACCELERATORS: [&str; 7] = ["rdma", "roce", "sriov", "hostdev", "mlnx", "nic", "_monitoring"];

/// Whether a resource is a GPU or another accelerator, or a share of one.
pub fn is_accelerator(resource: &str) -> bool {
    let is_known = resource.contains("gpu") || ACCELERATOR_PREFIXES.iter().any(|prefix| resource.starts_with(prefix));
    is_known && !NOT_ACCELERATORS.iter().any(|part| resource.contains(part))
}

/// Whether a plug-in offers this resource. Those have a vendor's domain, which the kubelet's own resources have not.
pub(crate) fn is_device(resource: &str) -> bool {
    resource.contains('/')
}

/// Whether the `offered` resource is the `expected` device, perhaps under another name.
///
/// A cloud declares whole GPUs, which a plug-in renames when it shares or partitions them. This does not work the
/// other way round: a node that is expected to offer a partition is not done while it offers whole GPUs.
pub(crate) fn is_same_device(offered: &str, expected: &str) -> bool {
    offered.starts_with(expected) || (expected.contains("gpu") && is_accelerator(offered))
}

impl Resources {
    /// The accelerators among these resources, by name.
    pub fn accelerators(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.extended.iter().filter(|(name, _)| is_accelerator(name)).map(|(name, amount)| (name, *amount))
    }

    /// Roughly how many accelerators a node with these resources has.
    ///
    /// Some plug-ins offer one device under several names, such as its cores and its memory. So this is the least of
    /// the amounts, and not their sum.
    pub fn accelerator_count(&self) -> i64 {
        self.accelerators().map(|(_, amount)| amount).min().unwrap_or(0)
    }

    /// The accelerator of which these requests take the greatest share; of equals, the first by name.
    pub fn fullest_accelerator<'r>(&self, requests: impl Iterator<Item = &'r Self> + Clone) -> Option<&Name> {
        let mut fullest = None;
        for (name, amount) in self.accelerators() {
            let requested: f64 = requests.clone().map(|request| request.get(name) as f64).sum();
            let share = requested / amount as f64;
            if fullest.is_none_or(|(_, greatest)| share > greatest) {
                fullest = Some((name, share));
            }
        }
        fullest.map(|(name, _)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accelerators_are_told_from_other_extended_resources() {
        let accelerators = "nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/mig-1g.5gb amd.com/gpu gpu.intel.com/xe \
            habana.ai/gaudi microsoft.com/directx aws.amazon.com/neuron aws.amazon.com/neuroncore aliyun.com/gpu-mem";
        for name in accelerators.split_whitespace() {
            assert!(is_accelerator(name), "{name}");
        }
        let others = "cpu hugepages-2Mi attachable-volumes-aws-ebs vpc.amazonaws.com/pod-eni vpc.amazonaws.com/efa \
            devices.kubevirt.io/kvm smarter-devices/fuse nvidia.com/hostdev gpu.intel.com/xe_monitoring";
        for name in others.split_whitespace() {
            assert!(!is_accelerator(name), "{name}");
        }
    }

    #[test]
    fn a_device_with_two_names_counts_once_and_by_the_name_that_pods_use() {
        let node = Resources::from_iter([("aws.amazon.com/neuron", 4), ("aws.amazon.com/neuroncore", 8)]);
        let pod = Resources::from_iter([("aws.amazon.com/neuroncore", 2)]);
        assert_eq!(node.accelerator_count(), 4);
        assert_eq!(node.fullest_accelerator([&pod].into_iter()), Some(&"aws.amazon.com/neuroncore".into()));
    }
}
