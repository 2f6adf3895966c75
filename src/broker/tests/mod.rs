//! A broker as a member of a simulated cluster.

mod joining;
mod metadata;
mod peers;
mod recreated_topics;

use crate::sim::client::At;

const A: At<'_> = ("a", 0);
