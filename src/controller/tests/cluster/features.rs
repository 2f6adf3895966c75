//! UpdateFeatures.

use super::*;

/// Each update is a name, a level, and whether it is called a downgrade.
fn update(controller: &mut ActiveController, updates: &[(&str, i16, bool)]) -> ApiResult<()> {
    let updates = updates
        .iter()
        .map(|(name, level, is_downgrade)| FeatureUpdate {
            name: (*name).into(),
            level: *level,
            is_downgrade: Some(*is_downgrade),
        });
    controller.ask(UpdateFeatures {
        updates: updates.collect(),
        validate_only: false,
    })
}

#[test]
fn a_refused_update_names_its_cause_and_stops_the_others() {
    let mut controller = cluster_at(&[(feature::METADATA, 21), (feature::GROUPS, 1)], &[1]);
    controller.start_with(2, |it| {
        it.features.retain(|it| &*it.name != feature::SHARE_GROUPS)
    });
    let before = controller.image();
    for (refused, cause) in [
        (("teleport.version", 1, false), "no such feature"),
        (
            (feature::METADATA, 34, false),
            "the controller supports 7 to 33",
        ),
        (
            (feature::METADATA, i16::MAX, false),
            "the controller supports",
        ),
        (
            (feature::METADATA, 16, true),
            "level 17 changed the records",
        ),
        ((feature::METADATA, 22, true), "that is no downgrade"),
        ((feature::GROUPS, 0, false), "ask for a downgrade"),
        (
            (feature::SHARE_GROUPS, 1, false),
            "broker 2 supports 0 to 0",
        ),
        (
            (feature::ELIGIBLE_LEADERS, 1, false),
            "needs metadata.version 23",
        ),
    ] {
        let refusal = update(
            &mut controller,
            &[(feature::TRANSACTIONS, 1, false), refused],
        )
        .unwrap_err();
        assert_eq!(refusal.code, ErrorCode::INVALID_UPDATE_VERSION);
        assert!(refusal.to_string().contains(cause), "{refusal}");
        assert_eq!(controller.image(), before);
    }
    update(
        &mut controller,
        &[(feature::METADATA, 17, true), (feature::GROUPS, 0, true)],
    )
    .unwrap();
    let levels = Vec::from_iter(controller.image().finalized_features());
    assert_eq!(levels, [(feature::METADATA.into(), 17)]);
}

#[test]
fn eligible_leaders_bring_one_minimum_isr_for_all_brokers() {
    let mut controller = cluster_at(&[(feature::METADATA, 21)], &[7]);
    let [own, all] = ["7", ""].map(|it| Resource::new(Resource::BROKER, it));
    assert_eq!(controller.set(own.clone(), TWO_IN_SYNC), ErrorCode::NONE);
    let updates = [
        (feature::ELIGIBLE_LEADERS, 1, false),
        (feature::METADATA, 23, false),
    ];
    update(&mut controller, &updates).unwrap();
    let image = controller.image();
    assert!(image.settings(&own).is_empty());
    assert_eq!(&*image.settings(&all)[TWO_IN_SYNC.0], "1");
}

#[test]
fn nobody_stays_eligible_once_that_feature_is_off() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[TWO_IN_SYNC]);
    controller.kill(2);
    update(&mut controller, &[(feature::ELIGIBLE_LEADERS, 0, true)]).unwrap();
    assert_eq!(controller.state(), state(1, &[1], &[]));
}
