//! Registration, heartbeats and controlled shutdown.

use super::*;
use crate::types::Offset;

#[test]
fn a_broker_is_fenced_until_it_has_read_its_registration() {
    let mut controller = cluster(&[]);
    let epoch = controller.ask(RegisterBroker(controller.registration(1)));
    assert_eq!(epoch, Ok(controller.end_offset().0 - 1));
    let behind = controller.beat_with(1, |it| {
        it.current_metadata_offset = Offset(it.broker_epoch - 1)
    });
    assert!(behind.is_fenced && !behind.is_caught_up);
    let unwilling = controller.beat_with(1, |it| it.want_fence = true);
    assert!(unwilling.is_fenced && unwilling.is_caught_up);
    assert!(!controller.beat(1).is_fenced);
    assert!(controller.beat_with(1, |it| it.want_fence = true).is_fenced);
}

#[test]
fn a_registration_that_is_sent_again_changes_nothing() {
    let mut controller = cluster(&[]);
    let request = controller.registration(1);
    let epoch = controller.ask(RegisterBroker(request.clone()));
    controller.beat(1);
    controller.create(&[1], &[]);
    assert_eq!(controller.ask(RegisterBroker(request)), epoch);
    assert!(!controller.is_fenced(1));
    assert_eq!(controller.state(), state(1, &[1], &[]));
}

#[test]
fn a_bad_registration_is_refused_and_writes_nothing() {
    type Edit = fn(&mut BrokerRegistrationRequest);
    let (invalid, unsupported) = (
        ErrorCode::INVALID_REGISTRATION,
        ErrorCode::UNSUPPORTED_VERSION,
    );
    let cases: [(Edit, ErrorCode); 11] = [
        (|it| it.log_dirs.clear(), invalid),
        (|it| it.log_dirs.push(directory(1)), invalid),
        (|it| it.log_dirs.push(directory(2)), invalid),
        (|it| it.log_dirs.push(Uuid(99)), invalid),
        (|it| it.broker_id = -1, invalid),
        (|it| it.listeners[0].security_protocol = 4, invalid),
        (
            |it| it.listeners = vec![it.listeners[0].clone(); 101],
            invalid,
        ),
        (
            |it| it.features.retain(|it| &*it.name != feature::TRANSACTIONS),
            unsupported,
        ),
        (
            |it| {
                it.features
                    .iter_mut()
                    .for_each(|it| it.max_supported_version = 30)
            },
            ErrorCode::UNSUPPORTED_VERSION,
        ),
        (
            |it| {
                it.features
                    .iter_mut()
                    .for_each(|it| it.min_supported_version = 2)
            },
            unsupported,
        ),
        (
            |it| it.is_migrating_zk_broker = true,
            ErrorCode::BROKER_ID_NOT_REGISTERED,
        ),
    ];
    let mut controller = cluster(&[1]);
    let end = controller.end_offset();
    for (edit, expected) in cases {
        let mut request = controller.registration(2);
        edit(&mut request);
        let outcome = controller.ask(RegisterBroker(request.clone()));
        assert_eq!(
            (code_of(&outcome), controller.end_offset()),
            (expected, end),
            "{request:?}"
        );
    }
}

#[test]
fn an_earlier_process_is_refused_whatever_it_asks() {
    let mut controller = cluster(&[1]);
    let (heartbeat, broker_epoch) = (controller.heartbeat(1), controller.epoch(1));
    controller.start(1);
    let codes = [
        code_of(&controller.ask(BrokerHeartbeat(heartbeat))),
        code_of(&controller.ask(AllocateProducerIds(Some((1, broker_epoch))))),
        code_of(&controller.ask(AllocateProducerIds(Some((2, broker_epoch))))),
        code_of(&controller.ask(AlterPartition(AlterPartitionRequest {
            broker_id: 1,
            broker_epoch,
            topics: Vec::new(),
        }))),
    ];
    assert_eq!(codes, [ErrorCode::STALE_BROKER_EPOCH; 4]);
}

#[test]
fn a_broker_may_stop_once_the_others_know_the_new_leaders() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1, 2, 3], &[]);
    let may_stop = |it: &mut ActiveController| {
        it.beat_with(1, |it| it.want_shut_down = true)
            .should_shut_down
    };
    assert!(!may_stop(&mut controller));
    assert_eq!(controller.state(), state(2, &[2, 3], &[]));
    assert_eq!(
        controller.propose(&[2, 3, 1]),
        ErrorCode::INELIGIBLE_REPLICA
    );
    controller.beat(2);
    assert!(!may_stop(&mut controller));
    controller.fail_over();
    controller.beat(3);
    assert!(!may_stop(&mut controller));
    controller.beat(2);
    assert!(may_stop(&mut controller) && controller.is_fenced(1));
    assert!(may_stop(&mut controller), "the reply may have been lost");
    // Its id is free at once.
    controller.start_with(1, |it| {
        (it.listeners[0].port, it.log_dirs[0]) = (1, directory(9))
    });
}

#[test]
fn a_broker_that_leads_nothing_may_stop_at_once() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[]);
    assert!(
        controller
            .beat_with(2, |it| it.want_shut_down = true)
            .should_shut_down
    );
    assert_eq!(controller.state(), state(1, &[1], &[]));
}

#[test]
fn an_unregistered_broker_is_neither_in_sync_nor_eligible() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[TWO_IN_SYNC]);
    controller.ask(UnregisterBroker { broker_id: 1 }).unwrap();
    assert_eq!(controller.state(), state(2, &[2], &[]));
    let again = controller.ask(UnregisterBroker { broker_id: 1 });
    assert_eq!(code_of(&again), ErrorCode::BROKER_ID_NOT_REGISTERED);
    controller.advance(SESSION_MS);
    assert_eq!(Vec::from_iter(controller.image().brokers.keys()), [&2]);
}

#[test]
fn only_a_registered_broker_has_settings_of_its_own() {
    let mut controller = cluster(&[7]);
    let mut set = |id, setting| controller.set(Resource::new(Resource::BROKER, id), setting);
    assert_eq!(set("7", ("num.io.threads", "4")), ErrorCode::NONE);
    assert_eq!(
        set("8", ("num.io.threads", "4")),
        ErrorCode::BROKER_ID_NOT_REGISTERED
    );
    assert_eq!(set("7", TWO_IN_SYNC), ErrorCode::INVALID_CONFIG);
}

#[test]
fn a_late_registration_of_the_last_process_does_not_displace_its_successor() {
    let mut controller = cluster(&[1]);
    let [first, second] = [801, 802].map(|it| {
        let mut request = controller.registration(1);
        request.incarnation_id = Uuid(it);
        request
    });
    controller.ask(RegisterBroker(first.clone())).unwrap();
    controller.ask(RegisterBroker(second)).unwrap();
    let late = controller.ask(RegisterBroker(first));
    assert_eq!(code_of(&late), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
}
