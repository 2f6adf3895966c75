//! Which settings make a lone broker, a member of a cluster, or a controller.

use super::{config, load};

const LISTENERS: &str = "listeners=PLAINTEXT://:9092,CONTROLLER://:9093";
const NAMES: &str = "node.id=1\ncontroller.listener.names=CONTROLLER";

#[test]
fn only_a_file_that_asks_for_a_quorum_opens_a_controllers_listener() {
    // Whether it is part of a cluster, and whether it runs a controller of that.
    for (roles, more, expected) in [
        (
            "broker,controller",
            "controller.quorum.voters=1@a:9093",
            (false, false),
        ),
        (
            "broker,controller",
            "controller.quorum.bootstrap.servers=localhost:9093",
            (false, false),
        ),
        (
            "broker,controller",
            "klamm.controller.listener.enable=true",
            (true, true),
        ),
        (
            "broker,controller",
            "controller.quorum.voters=1@a:9093,2@b:9093",
            (true, true),
        ),
        (
            "broker,controller",
            "controller.quorum.bootstrap.servers=a:9093,b:9093",
            (true, true),
        ),
        ("broker", "controller.quorum.voters=2@b:9093", (true, false)),
    ] {
        let config = config(&format!(
            "{NAMES}\n{LISTENERS}\nprocess.roles={roles}\n{more}"
        ));
        assert_eq!(
            (config.cluster.is_some(), config.runs_quorum()),
            expected,
            "{more}"
        );
        assert_eq!(config.listeners.len(), 1);
    }
}

#[test]
fn a_node_that_names_one_other_controller_is_told_that_it_runs_alone() {
    for (server, warns) in [
        ("localhost:9093", false),
        ("a:9093", false),
        ("b:9093", true),
        ("a:9193", true),
    ] {
        let own = "advertised.listeners=PLAINTEXT://a:9092";
        let text =
            format!("{NAMES}\n{LISTENERS}\n{own}\ncontroller.quorum.bootstrap.servers={server}");
        let (_, warnings) = load(&text, &[]).unwrap();
        assert_eq!(
            warnings.iter().any(|it| it.contains("runs alone")),
            warns,
            "{server}"
        );
    }
}

#[test]
fn a_controller_that_could_not_work_is_refused_with_the_setting_at_fault() {
    let voters = "controller.quorum.voters=1@a:9093";
    for (text, named) in [
        (voters.into(), "controller.listener.names"),
        (
            format!("{NAMES}\n{LISTENERS}\n{voters}"),
            "remove PLAINTEXT",
        ),
        (
            format!("{NAMES}\nlisteners=CONTROLLER://:9093"),
            "controller.quorum.bootstrap.servers",
        ),
    ] {
        let error = load(&format!("process.roles=controller\n{text}"), &[])
            .unwrap_err()
            .0;
        assert!(error.contains(named), "{error}");
    }
}
