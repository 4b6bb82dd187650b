//! Scale-down against a small model of a cluster and a cloud, in virtual time.

mod advice;
mod choice;
mod drains;
mod force;
mod headroom;
mod interruptions;
mod jobs;
mod landing;
mod marks;
mod merge;
mod new_pod_first;
mod preemption;
mod repair;
mod replace;
mod requests;
mod restarts;
mod rollouts;
mod rolls;
mod rules;
mod sleep;
mod slices;
mod successors;
mod upgrades;
mod volumes;
mod world;
