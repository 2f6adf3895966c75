//! The coordinators: state machines whose state is what the records of an internal topic add up to.

pub mod group;
pub mod runtime;
pub mod share;
pub mod transaction;
