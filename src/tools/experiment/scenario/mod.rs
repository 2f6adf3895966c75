//! Narrated stories. Each runs on a broker or a cluster of its own, and checks everything that it says.

mod basics;
mod cast;
mod crashes;
mod failovers;
mod log;
mod offsets;
mod recorder;
mod sequences;
mod stage;
mod zombies;

use clap::ValueEnum;

use self::stage::{Cut, Stage};
use super::output::note;
use super::{ExperimentError, Options, Stop, Verdict};
use crate::embed::cluster::NodeCount;
use crate::tools::recording::{self, Recording};
use crate::types::TxnProtocol::{V1, V2};

const PASS: &str = "PASS: every claim held";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// A transaction over two topics commits, in two phases
    Commit,
    /// Aborted records stay in the log, and readers drop them
    Abort,
    /// A second producer takes over a transactional id
    Fence,
    /// A stalled producer blocks readers until the coordinator aborts for it
    Timeout,
    /// A reply is lost, and the resent batch is recognised
    Duplicate,
    /// A batch overtakes the one before it
    OutOfOrder,
    /// The broker dies between the two phases
    CrashAfterPrepare,
    /// The broker dies with one marker of three written
    CrashBetweenMarkers,
    /// A consumer's position commits or aborts with its output
    ConsumeTransformProduce,
    /// A delayed EndTxn tears a transaction under V1, and is refused under V2
    LateEndTxn,
    /// The coordinator's node dies between two markers, and another finishes the commit
    CoordinatorFailover,
    /// A partition's leader dies in an open transaction, and nothing is lost or doubled
    LeaderFailover,
    /// The marker of a coordinator that was replaced is fenced by its coordinator epoch
    ZombieCoordinator,
    /// A replica that is behind becomes the leader, and a committed record is lost
    UncleanElection,
}

impl Scenario {
    fn needs_cluster(self) -> bool {
        use Scenario as S;
        matches!(
            self,
            S::CoordinatorFailover | S::LeaderFailover | S::ZombieCoordinator | S::UncleanElection
        )
    }

    /// `None` for a lone broker.
    fn nodes(self, options: &Options) -> Result<Option<NodeCount>, ExperimentError> {
        match options.nodes {
            given if !self.needs_cluster() => Ok(given),
            Some(given) if given.get() == 1 => Err(ExperimentError::TooFewReplicas),
            given => Ok(given.or(Some(NodeCount::USUAL))),
        }
    }

    fn fault_rules(self) -> &'static str {
        match self {
            Self::Duplicate => "after-request disconnect api=Produce",
            Self::CrashAfterPrepare => "after-prepare crash",
            Self::CrashBetweenMarkers => "after-marker crash",
            _ => "",
        }
    }

    async fn tell(self, stage: &mut Stage) -> Result<(), Cut> {
        match self {
            Self::Commit => basics::commit(stage).await,
            Self::Abort => basics::abort(stage).await,
            Self::Fence => zombies::fence(stage).await,
            Self::Timeout => zombies::timeout(stage).await,
            Self::Duplicate => sequences::duplicate(stage).await,
            Self::OutOfOrder => sequences::out_of_order(stage).await,
            Self::CrashAfterPrepare => crashes::after_prepare(stage).await,
            Self::CrashBetweenMarkers => crashes::between_markers(stage).await,
            Self::ConsumeTransformProduce => offsets::consume_transform_produce(stage).await,
            Self::LateEndTxn => zombies::late_end_txn(stage).await,
            Self::CoordinatorFailover => failovers::coordinator_failover(stage).await,
            Self::LeaderFailover => failovers::leader_failover(stage).await,
            Self::ZombieCoordinator => failovers::zombie_coordinator(stage).await,
            Self::UncleanElection => failovers::unclean_election(stage).await,
        }
    }

    pub async fn play(self, options: &Options) -> Result<Verdict, Stop> {
        (options.save.as_deref()).map_or(Ok(()), recording::check_path)?;
        let mut runs = Vec::new();
        let verdict = self.play_each_protocol(options, &mut runs).await?;
        if let Some(path) = &options.save {
            recording::save(path, &runs)?;
            note(&format!("saved the run in {}", path.display()));
        }
        Ok(verdict)
    }

    async fn play_each_protocol(
        self,
        options: &Options,
        runs: &mut Vec<Recording>,
    ) -> Result<Verdict, Stop> {
        let protocols = match &options.protocol[..] {
            [] if self == Self::LateEndTxn => &[V1, V2],
            [] => &[V2][..],
            chosen => chosen,
        };
        let entry = self.to_possible_value().expect("no scenario is hidden");
        let summary = entry.get_help().cloned().unwrap_or_default();
        for &protocol in protocols {
            let title = format!("{} ({protocol:?}): {summary}", entry.get_name());
            let mut slowness = 1;
            loop {
                let mut stage = Stage::set(options, &title, protocol, self, slowness).await?;
                stage.print(&title)?;
                match self.tell(&mut stage).await {
                    Ok(()) => {
                        runs.extend(stage.take_recording(PASS)?);
                        break stage.print(&format!("\n{PASS}\n"))?;
                    }
                    Err(Cut::TooSlow) => {
                        stage.print("\nThis machine was too slow. Again, with more time.\n")?;
                        slowness *= 4;
                    }
                    Err(Cut::Broken(claim)) => {
                        stage.print(&format!("\nFAIL: {claim}"))?;
                        runs.extend(stage.take_recording(&format!("FAIL: {claim}"))?);
                        return Ok(Verdict::Violated);
                    }
                    Err(Cut::Stopped(stop)) => return Err(stop),
                }
            }
        }
        Ok(Verdict::Held)
    }
}
