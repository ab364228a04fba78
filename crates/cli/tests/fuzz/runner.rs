//! Runs the cases of a target, and judges each.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, Once, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use geostrata::Result;

use crate::memory::peak_during;
use crate::mutator::Mutator;

/// A case that takes longer is taken to hang.
const PATIENCE: Duration = Duration::from_secs(60);
/// The memory that a case may hold for each byte of input, beyond its target's allowance.
const BYTES_PER_BYTE: usize = 2000;

/// One parser under test. Memory is counted for the whole process, so targets take turns.
pub struct Target {
    allowance: usize,
    _turn: MutexGuard<'static, ()>,
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().expect("a whole number"))
}

/// Prints at once, since what the test harness captures is lost if the process aborts.
fn report(line: &str) {
    writeln!(std::io::stderr(), "{line}").unwrap();
}

/// Resolving a backtrace takes more memory than a case is allowed, even for a panic that the
/// library catches. So `RUST_BACKTRACE` is heeded only when a seed is being replayed.
fn print_panics_without_backtraces() {
    static HOOK: Once = Once::new();
    if setting("STRATA_FUZZ_SEED").is_none() {
        HOOK.call_once(|| {
            std::panic::set_hook(Box::new(|panic| {
                eprintln!("{} {panic}", thread::current().name().unwrap_or_default());
            }));
        });
    }
}

impl Target {
    pub fn new() -> Self {
        print_panics_without_backtraces();
        static TURN: Mutex<()> = Mutex::new(());
        Self { allowance: 64 << 20, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// For a format that is compressed, and so may take more memory than its size suggests.
    pub fn allowing(self, allowance: usize) -> Self {
        Self { allowance, ..self }
    }

    /// Runs a case for each seed. It may return an error, but not panic, hang or hoard memory.
    pub fn run(&self, cases: u64, case: impl Fn(&mut Mutator) -> Result<()> + Sync) {
        let name = thread::current().name().unwrap_or_default().to_owned();
        let first = setting("STRATA_FUZZ_SEED").unwrap_or(0);
        let (start, seconds) = (Instant::now(), setting("STRATA_FUZZ_SECONDS"));
        let (mut ran, mut accepted, mut failures) = (0, 0, Vec::new());
        while seconds.map_or(ran < cases, |most| ran == 0 || start.elapsed().as_secs() < most) {
            let label = format!("{name} with seed {}", first + ran);
            match self.judge(&label, Mutator::new(first + ran), &case) {
                Ok(is_accepted) => accepted += u64::from(is_accepted),
                Err(fault) => {
                    report(&format!("{label}: {fault}"));
                    failures.push(first + ran);
                }
            }
            ran += 1;
        }
        assert!(failures.is_empty(), "{} of {ran} cases failed: {failures:.20?}", failures.len());
        match seconds {
            Some(_) => report(&format!("{name}: {ran} cases, of which {accepted} were accepted")),
            None => assert!(0 < accepted && accepted < ran, "{accepted} of {ran} were accepted"),
        }
    }

    /// Whether the input was accepted. The thread's name shows in a panic or a stack overflow.
    fn judge(
        &self,
        label: &str,
        mut mutator: Mutator,
        case: &(impl Fn(&mut Mutator) -> Result<()> + Sync),
    ) -> Result<bool, String> {
        let (outcome, peak) = peak_during(|| {
            thread::scope(|scope| {
                let (running, ended) = mpsc::channel::<()>();
                let work = || {
                    let _running = running;
                    case(&mut mutator).map_err(|error| error.to_string()).is_ok()
                };
                let worker = thread::Builder::new().name(label.to_owned());
                let worker = worker.spawn_scoped(scope, work).unwrap();
                if ended.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    report(&format!("{label}: it hangs"));
                    std::process::exit(1);
                }
                worker.join()
            })
        });
        // This comes first, since printing a panic's backtrace takes much memory.
        let is_accepted = outcome.map_err(|_| "it panicked".to_owned())?;
        if peak > self.allowance + BYTES_PER_BYTE * mutator.given {
            return Err(format!("it took {peak} bytes of memory for {} of input", mutator.given));
        }
        Ok(is_accepted)
    }
}

#[test]
fn a_panic_and_a_large_allocation_are_both_noticed() {
    let target = Target::new();
    let judge = |case: fn(&mut Mutator) -> Result<()>| target.judge("", Mutator::new(0), &case);
    assert_eq!(judge(|_| Ok(())), Ok(true));
    assert!(judge(|_| panic!("on purpose")).unwrap_err().contains("panicked"));
    let hoard = |_: &mut Mutator| {
        std::hint::black_box(Vec::<u8>::with_capacity(1 << 28));
        Ok(())
    };
    assert!(judge(hoard).unwrap_err().contains("memory"));
}
