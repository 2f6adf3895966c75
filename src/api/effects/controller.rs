//! Carries out the controller's effects.

use super::Driven;
use crate::api::Broker;
use crate::controller::{Controller, Effect};

impl Driven for Controller {
    fn carry_out(&self, effect: Effect, _broker: &impl Broker) {
        match effect {}
    }
}
