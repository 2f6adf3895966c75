//! Shows how far a run has come: as a bar on a terminal, and elsewhere as a line now and then.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::note;
use super::plan::Plan;
use super::schedule::{Length, Schedule};
use crate::events::escape;

const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(5);
const BAR_STEPS: f64 = 1000.0;

pub struct Progress {
    bar: ProgressBar,
    title: String,
    stage: RefCell<(&'static str, Option<Rc<Schedule>>)>,
    ended: Cell<u64>,
}

impl Progress {
    pub fn start(title: String, plan: &Plan) -> Self {
        let style = ProgressStyle::with_template("{prefix} {bar:20} {wide_msg}");
        let bar = ProgressBar::new(BAR_STEPS as u64)
            .with_style(style.expect("the template is valid"))
            .with_prefix(escape(&title))
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            note(&match plan.length() {
                Length::Time(time) => format!("{title}: {}", humantime::format_duration(time)),
                Length::Transactions(each) => {
                    let all = u64::from(each) * u64::from(plan.producers);
                    format!("{title}: {all} transactions")
                }
            });
        }
        Self {
            bar,
            title,
            stage: ("preparing", None).into(),
            ended: Cell::new(0),
        }
    }

    /// A stage that runs transactions has a schedule.
    pub fn begin(&self, name: &'static str, schedule: Option<Rc<Schedule>>) {
        self.stage.replace((name, schedule));
        self.ended.set(0);
    }

    pub fn count_transaction(&self) {
        self.ended.update(|ended| ended + 1);
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| note(text));
    }

    pub async fn show(&self) -> Infallible {
        let mut last_line = Instant::now();
        loop {
            tokio::time::sleep(BAR_INTERVAL).await;
            let message = self.update();
            if self.bar.is_hidden() && last_line.elapsed() >= LINE_INTERVAL {
                last_line = Instant::now();
                note(&format!("{}: {message}", self.title));
            }
            self.bar.set_message(message);
        }
    }

    fn update(&self) -> String {
        let ((name, schedule), ended) = (&*self.stage.borrow(), self.ended.get());
        let Some(schedule) = schedule else {
            return (*name).to_owned();
        };
        let (share, rate) = (schedule.share_done(ended), schedule.rate_so_far(ended));
        self.bar.set_position((share * BAR_STEPS) as u64);
        format!(
            "{name}, {:.0}%, {ended} transactions, {rate:.0} per s",
            share * 100.0
        )
    }
}
