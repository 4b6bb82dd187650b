//! Six machine types, and the least that they can run some pods for.

use nodetide_core::{
    model::{INSTANCE_TYPE_LABEL, NodeTemplate},
    testing::{node, resources},
};

pub const ZONES: [&str; 3] = ["a", "b", "c"];

/// A machine type.
#[derive(Clone, Copy)]
pub struct Machine {
    pub name: &'static str,
    cores: i64,
    gibibytes: i64,
    max_pods: i64,
    pub hourly_price: f64,
}

pub const SMALL: Machine = Machine { name: "m5.xlarge", cores: 4, gibibytes: 16, max_pods: 58, hourly_price: 0.192 };
pub const MEDIUM: Machine = Machine { name: "m5.2xlarge", cores: 8, gibibytes: 32, max_pods: 58, hourly_price: 0.384 };
pub const LARGE: Machine = Machine { name: "m5.4xlarge", cores: 16, gibibytes: 64, max_pods: 234, hourly_price: 0.768 };
pub const COMPUTE: Machine = Machine { name: "c5.2xlarge", cores: 8, gibibytes: 16, max_pods: 58, hourly_price: 0.34 };
const LARGE_COMPUTE: Machine =
    Machine { name: "c5.4xlarge", cores: 16, gibibytes: 32, max_pods: 234, hourly_price: 0.68 };
pub const MEMORY: Machine = Machine { name: "r5.2xlarge", cores: 8, gibibytes: 64, max_pods: 58, hourly_price: 0.504 };
pub const MACHINES: [Machine; 6] = [SMALL, MEDIUM, LARGE, COMPUTE, LARGE_COMPUTE, MEMORY];

impl Machine {
    /// Its node, with the reservations of EKS.
    pub fn template(self, zone: &str) -> NodeTemplate {
        let Self { name, cores, gibibytes, max_pods, .. } = self;
        let visible = gibibytes * 1024 * 955 / 1000;
        NodeTemplate {
            capacity: resources(cores * 1000, visible, max_pods),
            allocatable: resources(cores * 1000 - 70 - cores * 5 / 2, visible - 355 - 11 * max_pods, max_pods),
            ..node("", 0, 0).zone(zone).label(INSTANCE_TYPE_LABEL, name).template()
        }
    }
}

/// What a DaemonSet takes of each node.
pub const AGENT_MILLICORES: i64 = 200;
pub const AGENT_MEBIBYTES: i64 = 300;

#[derive(Clone, Copy)]
pub struct Deployment {
    pub replicas: usize,
    pub millicores: i64,
    pub mebibytes: i64,
}

/// The cost of the cheapest fractional mix of two machine types that covers all CPU and memory.
pub fn floor(deployments: &[Deployment]) -> f64 {
    let (mut cpu, mut memory) = (0.0, 0.0);
    for deployment in deployments {
        cpu += deployment.replicas as f64 * deployment.millicores as f64;
        memory += deployment.replicas as f64 * deployment.mebibytes as f64;
    }
    let types = MACHINES.map(|machine| {
        let free = machine.template("a").allocatable;
        ((free.cpu - AGENT_MILLICORES) as f64, ((free.memory >> 20) - AGENT_MEBIBYTES) as f64, machine.hourly_price)
    });
    let mut floor = f64::INFINITY;
    for (cpu_a, memory_a, price_a) in types {
        floor = floor.min(price_a * (cpu / cpu_a).max(memory / memory_a));
        for (cpu_b, memory_b, price_b) in types {
            // The numbers of nodes of the two types that cover both resources exactly.
            let determinant = cpu_a * memory_b - cpu_b * memory_a;
            let nodes_a = (cpu * memory_b - memory * cpu_b) / determinant;
            let nodes_b = (memory * cpu_a - cpu * memory_a) / determinant;
            if determinant != 0.0 && nodes_a >= 0.0 && nodes_b >= 0.0 {
                floor = floor.min(nodes_a * price_a + nodes_b * price_b);
            }
        }
    }
    floor
}
