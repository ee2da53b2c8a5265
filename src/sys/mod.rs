//! The operating system: processes, private files, FIFOs, time and text. Knows nothing of agents.

pub mod clock;
pub mod disk;
pub mod fifo;
pub mod files;
pub mod folders;
pub mod process;
pub mod secrets;
pub mod signals;
pub mod text;

/// An environment variable, with empty counting as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Does slow work for several items at once, and gives the outcomes in order. Unlike rayon's, its threads may wait.
pub fn each_at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const THREADS: usize = 8;
    std::thread::scope(|scope| {
        let share = items.len().div_ceil(THREADS).max(1);
        let running: Vec<_> =
            items.chunks(share).map(|own| scope.spawn(|| own.iter().map(&work).collect::<Vec<R>>())).collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
