//! Azure scale sets for nodetide.
