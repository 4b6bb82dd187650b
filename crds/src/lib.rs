//! The NodeGroupPolicy and AutoscalerConfig API types.
