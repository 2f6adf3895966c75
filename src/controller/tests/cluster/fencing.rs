//! How a broker that is silent or gone is fenced, and when another process may take its id.

use super::*;
use crate::types::Machine;

fn take_probed(controller: &mut ActiveController) -> Vec<i32> {
    controller.probes.drain(..).map(|it| it.broker_id).collect()
}

fn disconnect(controller: &mut ActiveController, broker_id: i32) {
    controller.ask(BrokerDisconnected { broker_id }).unwrap();
}

#[test]
fn a_silent_broker_is_fenced_when_its_session_runs_out_and_no_sooner() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[]);
    controller.advance(SESSION_MS - 1);
    controller.beat(2);
    assert!(!controller.is_fenced(1));
    controller.advance(1);
    assert!(controller.is_fenced(1) && !controller.is_fenced(2));
    assert_eq!(controller.state(), state(2, &[2], &[]));
    assert!(!controller.beat(1).is_fenced);
    assert_eq!(controller.state(), state(2, &[2], &[]));
}

#[test]
fn a_controller_that_stood_still_waits_for_heartbeats_before_it_fences() {
    let mut controller = cluster(&[1, 2]);
    controller.now = controller.now + 2 * SESSION_MS;
    controller.machine.on_deadline(controller.now);
    controller.beat(2);
    assert!(!controller.is_fenced(1));
    controller.advance(SESSION_MS / 2);
    assert!(controller.is_fenced(1) && !controller.is_fenced(2));
}

#[test]
fn heartbeats_count_while_nothing_can_be_committed() {
    let mut controller = cluster(&[1]);
    controller.send(AllocateProducerIds(Some((1, controller.epoch(1)))));
    let mut last = None;
    for _ in 0..20 {
        controller.pass_time(controller.now + 2000);
        last = controller
            .send(BrokerHeartbeat(controller.heartbeat(1)))
            .peek();
    }
    assert_eq!(code_of(&last.unwrap()), ErrorCode::REQUEST_TIMED_OUT);
    controller.commit();
    assert!(!controller.is_fenced(1));
}

#[test]
fn a_closed_connection_fences_a_broker_only_if_its_ports_refuse() {
    let mut controller = cluster(&[2]);
    controller.start_with(1, |it| it.listeners[0].host = "::1".into());
    controller.create(&[1, 2], &[]);
    disconnect(&mut controller, 1);
    assert_eq!(controller.probes.pop().unwrap().addresses, ["[::1]:9092"]);
    controller.answer_probe(1, false);
    assert_eq!(controller.state(), state(1, &[1, 2], &[]));
    disconnect(&mut controller, 1);
    controller.answer_probe(1, true);
    assert!(controller.is_fenced(1));
    assert_eq!(controller.state(), state(2, &[2], &[]));
}

#[test]
fn a_broker_that_is_starting_is_not_probed_for_a_closed_connection() {
    let mut controller = cluster(&[]);
    controller
        .ask(RegisterBroker(controller.registration(1)))
        .unwrap();
    disconnect(&mut controller, 1);
    assert_eq!(controller.probes, []);
}

#[test]
fn closes_during_a_probe_bring_one_more_after_it() {
    let mut controller = cluster(&[1]);
    [1, 1, 1, 9]
        .into_iter()
        .for_each(|id| disconnect(&mut controller, id));
    for expected in [&[1][..], &[1], &[]] {
        assert_eq!(take_probed(&mut controller), expected);
        controller.answer_probe(1, false);
    }
}

#[test]
fn a_late_probe_does_not_fence_the_next_process() {
    let mut controller = cluster(&[1]);
    let late = Probed {
        broker_id: 1,
        broker_epoch: controller.epoch(1),
        is_gone: true,
    };
    controller.start(1);
    controller.ask(late).unwrap();
    assert!(!controller.is_fenced(1));
}

#[test]
fn a_new_controller_probes_the_unfenced_brokers_and_gives_each_a_whole_session() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.kill(2);
    controller.advance(SESSION_MS - 1);
    controller.fail_over();
    assert_eq!(take_probed(&mut controller), [1, 3]);
    controller.advance(SESSION_MS - 1);
    assert!(!controller.is_fenced(1));
    controller.advance(1);
    assert!(controller.is_fenced(1));
}

#[test]
fn a_new_process_takes_a_live_id_only_with_two_signs_that_the_old_one_is_gone() {
    for signs in 0..8_u8 {
        let mut controller = cluster(&[1, 2]);
        controller.create(&[1, 2], &[]);
        let mut request = controller.registration(1);
        if signs & 1 == 0 {
            request.log_dirs = vec![directory(9)];
        }
        if signs & 2 == 0 {
            request.listeners[0].port = 1;
        }
        disconnect(&mut controller, 1);
        controller.answer_probe(1, false);
        if signs & 4 == 0 {
            controller.beat(1);
        }
        controller.probes.clear();
        let mut outcome = controller.ask(RegisterBroker(request.clone()));
        if signs.count_ones() < 2 {
            assert_eq!(code_of(&outcome), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
            assert_eq!(take_probed(&mut controller), [1]);
            controller.answer_probe(1, true);
            outcome = controller.ask(RegisterBroker(request));
        }
        assert_eq!(outcome, Ok(controller.end_offset().0 - 1), "{signs:b}");
        assert_eq!(controller.state(), state(2, &[2], &[]));
    }
}
